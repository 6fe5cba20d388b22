# The service is defined before its config file, but watches it: package, file, service.
web:
  pkg.installed:
    - name: nginx
  service.running:
    - name: nginx
    - watch:
      - file: web-conf
      - pkg: web

web-conf:
  file.managed:
    - name: /etc/nginx/conf.d/tour.conf
    - contents: server_tokens off;
