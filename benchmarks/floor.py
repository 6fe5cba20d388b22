"""The least that any generator must do: read the lab, write two files a service, dump a Compose file."""

import os
import sys

import yaml

lab_file, output = sys.argv[1:]
with open(lab_file, "rb") as file:
    lab = yaml.load(file, yaml.CSafeLoader)
services = {}
for name, service in lab["builds"].items():
    os.makedirs(f"{output}/{name}")
    for base in ("named.conf", "zone"):
        with open(f"{output}/{name}/{base}", "w") as file:
            file.write(service["behavior"][:200])
    services[name] = {
        "image": service["image"],
        "container_name": f"{lab['name']}-{name}",
        "hostname": name,
        "networks": {"app_net": {"ipv4_address": "10.0.0.3"}},
        "volumes": [f"./{name}:/usr/local/etc"],
        "cap_add": ["NET_ADMIN"],
    }
with open(f"{output}/docker-compose.yml", "w") as file:
    yaml.dump({"services": services}, file, yaml.CSafeDumper)
