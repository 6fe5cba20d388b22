nginx-package:
  pkg.installed:
    - name: nginx

nginx-service:
  service.running:
    - name: nginx
    - require:
      - pkg: nginx-package
    - watch:
      - file: nginx-site

nginx-site:
  file.managed:
    - name: /etc/nginx/sites-available/default
    - source: salt://nginx/site.conf.jinja
    - template: jinja
    - require:
      - pkg: nginx-package
