# std-auth.yml under `compat: DNSB`: the root delegates to `net`, and that to `servers`,
# which serves SERVICE.servers.net for every service, and the reverse zone of the lab's network.
# With `vars: {std: {dnssec: true}}`, every zone is signed, but where a service turns that off.
include: resource:/includes/base.yml

images:
  def-auth: {ref: bind}

builds:
  net:
    image: def-auth
    ref: std:auth
    behavior: net master servers NS servers
  servers:
    image: def-auth
    ref: std:auth

auto:
  modify: |
    import re

    def has(service, pattern):
        return re.search(r"(?im)^[ \t]*" + pattern, service.get("behavior") or "")

    def add(service, rule):
        service["behavior"] = (service.get("behavior") or "").rstrip() + "\n" + rule

    builds = config["builds"]
    if "servers" in builds:
        add(builds["servers"], "servers.net hosts")
    wanted = str(((config.get("vars") or {}).get("std") or {}).get("dnssec")).lower() in ("true", "yes", "on")
    for service in builds.values():
        if "net" in builds and has(service, r"\.[ \t]+(master|file)\b"):
            if not has(service, r"\.[ \t]+master[ \t]+net\.?[ \t]+NS\b"):
                add(service, ". master net NS net")
        if wanted and has(service, r"[^\s#]+[ \t]+(master|file|hosts)\b"):
            if isinstance(service.setdefault("dnssec", True), dict):
                service["dnssec"].setdefault("enable", True)
