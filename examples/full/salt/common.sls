/etc/motd:
  file.managed:
    - contents: {{ grains.id }} is managed by Salt
