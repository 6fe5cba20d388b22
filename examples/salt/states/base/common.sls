deploy:
  user.present:
    - shell: /bin/bash

/etc/motd:
  file.managed:
    - contents: {{ grains['id'] }} is managed by Salt.
