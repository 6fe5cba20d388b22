"""An older engine passes a sealed container's queries on to a resolver on the host's loopback."""

import sys
from contextlib import ExitStack

from tests.live import engines
from tests.live.helpers import eventually, run_dnsb

LAB = """
    name: sealed-names
    inet: 10.122.103.0/24
    builds: {ns: {image: bind}, other: {image: bind}}
"""
RESOLVER = """
import socket
listener = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
listener.bind(("127.0.0.1", 53))
print("the mock listens", flush=True)
while True:
    print(listener.recv(999), flush=True)
"""


def test_no_query_reaches_the_hosts_resolver(place_lab):
    lab = place_lab(LAB)
    with ExitStack() as stack:
        engine = engines.Engine(stack)
        (engine.folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        engine.spawn(*engine.inside, sys.executable, "-c", RESOLVER)
        engine.serve_docker({"storage-driver": "overlay2"})
        engine.load_for(lab)
        run_dnsb("up", lab, env=engine.env, check=True)
        log, dig = engine.folder / "log", "dig +short +tries=1 +timeout=1"
        eventually(lambda: "the mock listens" in log.read_text())
        said = engine.docker("exec", "sealed-names-ns", "sh", "-c", f"{dig} leaked.test; {dig} other")
        engines.run(*engine.inside, "bash", "-c", "echo control >/dev/udp/127.0.0.1/53")
        eventually(lambda: "b'control" in log.read_text())
        assert "10.122.103.4" in said and r"\x06leaked" not in log.read_text()
