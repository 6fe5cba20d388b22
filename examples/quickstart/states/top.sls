base:
  'web-*':
    - motd
