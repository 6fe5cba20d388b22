database-user:
  user.present:
    - name: shopdb
    - system: true
    - home: /var/lib/shopdb

database-config:
  file.managed:
    - name: /etc/shop-db.conf
    - contents: max_connections = {{ pillar['database']['max_connections'] }}
    - user: shopdb
    - mode: '0640'
    - require:
      - user: database-user
