/srv/www/index.html:
  file.managed:
    - contents: Welcome to {{ grains.id }}
    - makedirs: true
