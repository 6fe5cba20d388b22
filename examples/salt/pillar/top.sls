base:
  '*':
    - site
  'role:database':
    - match: grain
    - database
