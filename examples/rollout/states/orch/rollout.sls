database:
  salt.state:
    - tgt: db
    - sls: database

web-servers:
  salt.state:
    - tgt: web*
    - sls: shop
    - pillar: {release: "{{ pillar['release'] }}"}
    - require: [database]
