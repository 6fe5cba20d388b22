#!/usr/bin/python3 -IS
"""Has BIRD announce a service's anycast addresses while the service works. It shares the service's network.

announce beside SOURCE UDP TCP ADDRESS... -- COMMAND
    Does that in the background, and runs COMMAND. It probes from SOURCE. UDP and TCP are dnsb's own ports.
announce reload -- COMMAND
    Has BIRD read its config again, and runs COMMAND.
"""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from ipaddress import ip_address, ip_network

HERE = os.path.dirname(__file__)
SOCKET = "/dev/shm/bird.ctl"
ANNOUNCED = "/dev/shm/announced.conf"
CONNECTED = "/dev/shm/connected"
# A program that leaves a probe unread for this long is frozen.
STUCK_SECONDS = 2
PROBE_SECONDS = 0.5
# A link may be cut on purpose, so the helper is ready after this long without its routers.
CONNECT_SECONDS = 20
STATES = {"tcp": "0A", "udp": "07"}


def birdc(*words):
    return subprocess.run(["birdc", "-s", SOCKET, *words], capture_output=True, text=True).stdout


def listeners(address, protocol):
    """By port, how much waits unread in the sockets that take packets for this address."""
    with open("/proc/sys/net/ipv4/ip_local_port_range") as file:
        first_passing = int(file.read().split()[0])
    waiting = {}
    for table in (protocol, f"{protocol}6")[address.version == 6 :]:
        with suppress(FileNotFoundError), open(f"/proc/net/{table}") as file:
            for _, local, _, state, queues, *_ in map(str.split, list(file)[1:]):
                host, port = local.split(":")
                words = (
                    int(host[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(host), 8)
                )
                bound, port = ip_address(b"".join(words)), int(port, 16)
                is_here = bound.is_unspecified or address in (bound, getattr(bound, "ipv4_mapped", None))
                if is_here and state == STATES[protocol] and (protocol == "tcp" or port < first_passing):
                    waiting[port] = waiting.get(port, 0) + int(queues.split(":")[1], 16)
    return waiting


class Anycast:
    def __init__(self, address, source, own_port):
        self.address, self.own_port = ip_address(address), own_port
        self.source = "::1" if self.address.version == 6 else source
        self.probed = self.drained = self.unread = 0

    def works(self):
        """Whether a program listens and reads. A probe is empty, so no server takes it for a query."""
        now = time.monotonic()
        for protocol, kind in (("udp", socket.SOCK_DGRAM), ("tcp", socket.SOCK_STREAM)):
            waiting = listeners(self.address, protocol)
            if ports := sorted(set(waiting) - {self.own_port[protocol]}):
                port = 53 if 53 in ports else ports[0]
                if not waiting[port] or not self.drained:
                    self.drained = now
                    if now > self.probed + PROBE_SECONDS:
                        self.probed = now
                        self.probe(kind, port)
                elif waiting[port] < self.unread:
                    # It is only busy.
                    self.drained = now
                self.unread = waiting[port]
                return now < self.drained + STUCK_SECONDS
        self.drained = 0
        return False

    def probe(self, kind, port):
        family = socket.AF_INET6 if self.address.version == 6 else socket.AF_INET
        with suppress(OSError), socket.socket(family, kind) as probe:
            probe.settimeout(0.2)
            probe.bind((self.source, 0))
            probe.connect((str(self.address), port))
            probe.send(b"")


def write_routes(working):
    with open(f"{ANNOUNCED}.new", "w") as file:
        for version in (4, 6):
            routes = (
                f"route {ip_network(address)} blackhole;" for address in working if address.version == version
            )
            print(f"protocol static anycast{version} {{ ipv{version};", *routes, "}", file=file)
    os.replace(file.name, ANNOUNCED)


def announce(addresses, source, ports):
    write_routes(announced := [])
    bird = subprocess.Popen(["bird", "-f", "-c", f"{HERE}/bird.conf", "-s", SOCKET])
    every = [Anycast(address, source, ports) for address in addresses]
    latest = time.monotonic() + CONNECT_SECONDS
    while bird.poll() is None:
        if not os.path.exists(CONNECTED):
            sessions = [line for line in birdc("show", "protocols").splitlines() if " BGP " in line]
            if (sessions and all("Established" in line for line in sessions)) or time.monotonic() > latest:
                open(CONNECTED, "w").close()
        if (working := [anycast.address for anycast in every if anycast.works()]) != announced:
            write_routes(working)
            announced = working if birdc("configure") else None
            print("announces", *announced or ["nothing"], flush=True)
        time.sleep(0.2 if len(working) == len(every) else 0.05)
    with suppress(FileNotFoundError):
        os.remove(CONNECTED)


def main(verb, *words):
    end = words.index("--")
    if verb == "reload":
        if "Reconfig" not in (said := birdc("configure")):
            sys.exit(said)
    elif not os.fork():
        source, udp, tcp, *addresses = words[:end]
        announce(addresses, source, {"udp": int(udp), "tcp": int(tcp)})
        return
    os.execvp(words[end + 1], words[end + 1 :])


main(*sys.argv[1:])
