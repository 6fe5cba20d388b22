"""Short ways to write a DNS lab, and to read what it gives."""

from dnsb.core.yaml_writer import dump


def lab_text(top=None, **builds):
    """A service is its keys, or only its behavior. The image is `bind` unless it names another."""
    services = {
        name: {"image": "bind", **(keys if isinstance(keys, dict) else {"behavior": keys})}
        for name, keys in builds.items()
    }
    return dump({**(top or {}), "builds": services})


def content(compiled, service, path):
    return compiled.output.files[f"{service}/contents/{path}"].data.decode()


def zone_text(compiled, service, zone):
    return content(compiled, service, f"zones/db.{zone}")


def records(compiled, service, zone, kind=None):
    """Lines without their class. Without `kind`: all but the SOA, and the NS records made for `service`."""
    lines = [line.replace(" IN ", " ", 1) for line in zone_text(compiled, service, zone).splitlines()]
    if kind:
        return [line for line in lines if line.split()[2] == kind]
    return [line for line in lines if f"ns-{service}." not in line]
