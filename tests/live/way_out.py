"""Tries to reach a listener of the test's own, behind a port forwarder, from inside a sealed lab."""

import json

from tests.live.helpers import eventually

LISTENER = """
import socket
listener = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
listener.bind(("", 9999))
print("listening", flush=True)
while True:
    print(listener.recv(999), flush=True)
"""


def assert_no_way_out(docker, lab, server, client):
    """`server` publishes a DNS port. `docker` runs that command on the engine that has both services."""

    def address(container, network):
        (details,) = json.loads(docker("inspect", container))
        return details["NetworkSettings"]["Networks"][f"{lab}_{network}"]["IPAddress"]

    forwarder = f"{lab}-_ports-{server}"
    image = docker("inspect", "--format={{.Image}}", forwarder).strip()
    mock = docker("run", "-d", f"--network={lab}_dnsb_way_out", image, "python3", "-c", LISTENER).strip()
    try:
        eventually(lambda: docker("logs", mock), "listening\n")
        inner, outside = address(forwarder, "app_net"), address(mock, "dnsb_way_out")
        # Through the forwarder as a router, and by having it reply to the listener's address.
        script = f"""
            ip route add {outside} via {inner}; echo routed >/dev/udp/{outside}/9999
            ip route del {outside}; ip address add {outside}/32 dev lo
            dig +tries=1 +timeout=1 -b {outside}#9999 @{inner} www.test || :
            ip address del {outside}/32 dev lo"""
        docker("exec", f"{lab}-{client}", "bash", "-ec", script)
        # The listener does hear what is sent from the forwarder's side.
        docker("exec", forwarder, "bash", "-c", f"printf control >/dev/udp/{outside}/9999")
        eventually(lambda: docker("logs", mock), "listening\nb'control'\n", 5)
    finally:
        docker("rm", "--force", mock)
