# Serves SERVICE.servers.net for every service, and the reverse zone of the lab's network.
# Both zones are delegated from the nearest zone above them that the lab has.
# With `vars: {std: {dnssec: true}}`, every zone is signed, but where a service has a `dnssec` key of its own.
# Under `compat: DNSB`, compat/std-auth.yml takes this file's place.
include: resource:/includes/base.yml

images:
  def-auth: {ref: bind}

builds:
  std-auth:
    image: def-auth
    ref: std:auth
    behavior: servers.net hosts

auto:
  modify: |
    import re
    wanted = ((config.get("vars") or {}).get("std") or {}).get("dnssec")
    if str(wanted).lower() in ("true", "yes", "on"):
        for service in config["builds"].values():
            if re.search(r"(?im)^[ \t]*[^\s#]+[ \t]+(master|file|hosts)\b", service.get("behavior") or ""):
                service.setdefault("dnssec", True)
