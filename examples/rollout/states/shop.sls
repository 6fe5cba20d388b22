/etc/shop.conf:
  file.managed:
    - contents: |
        release = {{ pillar["release"] }}
        database = {{ salt["mine.get"]("db", "network.ip_addrs")["db"][0] }}

/etc/systemd/system/shop.service:
  file.managed:
    - contents: |
        [Service]
        ExecStartPre=test -f /etc/shop.conf
        ExecStart=sleep infinity
        [Install]
        WantedBy=multi-user.target

shop:
  service.running:
    - enable: true
    - watch: [/etc/shop.conf, /etc/systemd/system/shop.service]

shop/deployed:
  event.send:
    - data: {release: "{{ pillar['release'] }}"}
    - onchanges: [/etc/shop.conf]
