/var/lib/shop:
  file.directory
