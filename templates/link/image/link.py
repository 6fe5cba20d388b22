#!/usr/bin/python3 -IS
"""Delays, drops and paces this network stack's packets, from a netfilter queue: not every kernel has netem.

hold FILE   does that as FILE says, until it is stopped
visit       does that in a running service's stack, until there is nothing to do or the service has stopped
set JSON, restore, show   tell the running one what to do, and print what is then in force
reload      is `restore`, if FILE has changed
share       tells it its part in the cuts of a lab with subnets: JSON on stdin, as runtime/links.py has it
"""

import heapq
import json
import random
import re
import select
import signal
import socket
import struct
import subprocess
import sys
import time

CONTROL = "/dev/shm/link.sock"
NOTHING = {"delay": 0, "jitter": 0, "loss": 0, "rate": 0, "cut": {}}
QUEUE = 5353
# How long packets may wait for a limited rate before more of them are dropped.
BACKLOG_SECONDS = 0.25
# A cut peer is routed to a gateway that is not there. A firewall would give the sender an error, and hide
# the packet from a capture. Bridges discard what is sent to this hardware address.
GATEWAYS = {"-4": "169.254.0.254", "-6": "fe80::dead"}
NOWHERE = "01:80:c2:00:00:01"
OWN_ROUTES = "213"
# As in core/routing.py.
VXLAN_PORT = 14789
BGP_PORT = 1179
TABLE = "inet dnsb-cuts"
# By hook. Packets are marked before all other rules see them, and dropped after.
PRIORITIES = {"prerouting": -500, "output": -500, "input": -500, "postrouting": 500}


def run(*argv, stdin=None):
    done = subprocess.run(argv, input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise OSError(f"{' '.join(argv)}: {done.stderr.strip()}")
    return done.stdout


def has_subnets():
    return f" dstport {VXLAN_PORT} " in run("ip", "-d", "link", "show", "type", "vxlan")


def set_rules(family, link, peers, subnets):
    tool = "iptables" if family == "-4" else "ip6tables"
    queue = [f"-j NFQUEUE --queue-num {QUEUE} --queue-bypass"]
    arriving = [f"-s {peer} -j DROP" for peer in peers]
    arriving += queue if link["delay"] or link["loss"] or link["rate"] else []
    # Like ARP, finding a neighbour is left alone.
    exempt = [f"-p ipv6-icmp --icmpv6-type {kind} -j RETURN" for kind in (135, 136) if family == "-6"]
    if subnets:
        # A packet is met once, when it is unwrapped. Only a dead link takes ARP and BGP along.
        exempt += [f"-p udp --dport {VXLAN_PORT} -j {'DROP' if link['loss'] == 100 else 'RETURN'}"]
        exempt += [f"-p tcp --{end} {BGP_PORT} -j RETURN" for end in ("sport", "dport")]
    leaving = queue if link["rate"] else ["-j RETURN"] * (subnets and link["loss"] == 100)
    # Delay is on arrival: on the way out, held packets count against the sender, and TCP crawls.
    # It comes before connection tracking, which drops a new flow's second packet if the first is still held.
    for table, hook, side, rules in (
        ("raw", "PREROUTING", "-i", arriving),
        # What a router forwards was paced as it arrived.
        ("mangle", "OUTPUT" if subnets else "POSTROUTING", "-o", leaving),
    ):
        present, lines = run(f"{tool}-save", "-t", table), []
        chain, jump = f"dnsb-{hook}", f"{hook} ! {side} lo -j dnsb-{hook}"
        if rules:
            lines += [f":{chain} -", *(f"-A {chain} {rule}" for rule in exempt + rules)]
            lines += [] if f"-A {jump}" in present else [f"-I {jump}"]
        elif f"-A {jump}" in present:
            lines += [f"-D {jump}", f"-F {chain}", f"-X {chain}"]
        if lines:
            run(f"{tool}-restore", "--noflush", stdin="\n".join([f"*{table}", *lines, "COMMIT\n"]))


def set_routes(family, peers):
    gateway = GATEWAYS[family]
    old = json.loads(run("ip", "-j", family, "route", "show", "table", "all", "proto", OWN_ROUTES) or "[]")
    for route in old:
        if route["dst"] not in peers:
            run("ip", family, "route", "del", route["dst"], "proto", OWN_ROUTES)
    if old and not peers:
        run("ip", family, "neighbour", "flush", "to", gateway, "nud", "permanent")
    for peer in peers:
        # Without a route, the peer is out of reach already.
        for route in json.loads(run("ip", "-j", family, "route", "show", "match", peer) or "[]")[-1:]:
            device = ("dev", route["dev"])
            run("ip", "neighbour", "replace", gateway, "lladdr", NOWHERE, *device)
            run("ip", "route", "replace", peer, "via", gateway, *device, "onlink", "proto", OWN_ROUTES)


def enforce(link, subnets):
    addresses = {address for addresses in link["cut"].values() for address in addresses}
    for family in GATEWAYS:
        if run("ip", "-o", family, "address"):
            peers = sorted(address for address in addresses if (":" in address) == (family == "-6"))
            set_rules(family, link, peers, subnets)
            set_routes(family, peers)


def set_cuts(shares):
    rules = dict.fromkeys(rule for share in shares.values() for rule in share["rules"])
    if any("meta mark" in rule for rule in rules):
        for table in re.split(r"(?m)^table ", run("nft", "list", "ruleset")):
            if not table.startswith(TABLE) and re.search(r"meta mark set|\bMARK\b", table):
                raise OSError("the router's own rules set packet marks, by which a cut tells packets apart")
    lines = [f"add table {TABLE}", f"delete table {TABLE}"]
    if rules:
        lines.append(f"add table {TABLE}")
        for hook, priority in PRIORITIES.items():
            lines.append(f"add chain {TABLE} {hook} {{ type filter hook {hook} priority {priority}; }}")
        lines += [f"add rule {TABLE} {rule}" for rule in rules]
    run("nft", "--file", "-", stdin="\n".join([*lines, ""]))


class Plugs:
    """A router routes to a subnet while it has an address there, so an unplugged one gives those up."""

    def __init__(self):
        self.taken = {}

    def pull(self, names):
        for name in names:
            listed = json.loads(run("ip", "-j", "address", "show", "dev", name))[0]["addr_info"]
            if addresses := [address for address in listed if address["scope"] == "global"]:
                self.taken[name] = addresses
                run("ip", "address", "flush", "dev", name, "scope", "global")
        for name in set(self.taken) - set(names):
            for address in self.taken.pop(name):
                flags = ["nodad"] * ("nodad" in address) + ["preferred_lft", "0"] * ("deprecated" in address)
                run("ip", "address", "replace", "{local}/{prefixlen}".format(**address), "dev", name, *flags)


class Queue:
    """The kernel keeps the packets. This sees each one's size and direction, and says when it may go."""

    def __init__(self, subnets):
        self.subnets = subnets
        self.socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12)  # NETLINK_NETFILTER
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
        self.socket.setsockopt(270, 5, 1)  # NETLINK_NO_ENOBUFS
        self.socket.bind((0, 0))
        self.held = []
        # By lane: when the packets that were let through will have been sent.
        self.busy = {}
        # Bind the queue, copy only a packet's first bytes, and set the queue's length.
        for option, value in enumerate((b"\1\0\0\0", struct.pack("!IB", 4, 2), struct.pack("!I", 65536)), 1):
            self.send(2, option, value, acknowledged=True)
            if code := struct.unpack_from("i", self.socket.recv(4096), 16)[0]:
                raise OSError(f"this kernel gives no netfilter queue (nfnetlink_queue): error {-code}")

    def send(self, kind, option, value, acknowledged=False):
        body = struct.pack("!xxH", QUEUE) + struct.pack("HH", 4 + len(value), option) + value
        body += bytes(-len(body) % 4)
        self.socket.send(
            struct.pack("IHHII", 16 + len(body), 0x300 | kind, 5 if acknowledged else 1, 0, 0) + body
        )

    def decide(self, number, passes):
        self.send(1, 2, struct.pack("!I", passes) + number)

    def take(self, link):
        message, fields, at = self.socket.recv(4096), {}, 20
        if struct.unpack_from("H", message, 4)[0] != 0x300:
            return
        while at < len(message):
            size, kind = struct.unpack_from("HH", message, at)
            fields[kind] = message[at + 4 : at + size]
            at += size + -size % 4
        number, arrives, size = fields[1][:4], fields[1][6] == 0, int.from_bytes(fields.get(13, b""))
        due = now = time.monotonic()
        # The two directions through a router both arrive, each at its own interface.
        lane = (arrives, self.subnets and fields.get(5))
        full = link["rate"] and self.busy.setdefault(lane, 0) > now + BACKLOG_SECONDS
        if full or (arrives and random.random() * 100 < link["loss"]):
            self.decide(number, False)
            return
        if link["rate"]:
            due = self.busy[lane] = max(now, self.busy[lane]) + size * 8 / link["rate"]
        if arrives:
            due += (link["delay"] + random.uniform(-link["jitter"], link["jitter"])) / 1000
        heapq.heappush(self.held, (due, number))

    def release(self):
        """Lets go of what is due, and returns the seconds until it should be called again."""
        while self.held and self.held[0][0] <= time.monotonic():
            self.decide(heapq.heappop(self.held)[1], True)
        return max(0, min(0.25, self.held[0][0] - time.monotonic())) if self.held else 0.25


def from_the_engine():
    """What it takes from a container that stops: its interfaces, unless renamed, and DNS at 127.0.0.11."""
    with open("/proc/net/udp") as sockets:
        return {*socket.if_nameindex(), *(["dns"] if ": 0B00007F:" in sockets.read() else [])}


class Server:
    def __init__(self, file):
        self.file = file
        self.link = NOTHING
        self.shares = {}
        self.plugs = Plugs()
        self.subnets = has_subnets()
        self.last_read = None
        self.queue = None
        self.given = from_the_engine()
        # A visitor that is told nothing has lost its dnsb.
        self.leaves = time.monotonic() + 30

    def change(self, link):
        if self.queue is None and any(link[key] for key in ("delay", "loss", "rate")):
            self.queue = Queue(self.subnets)
        try:
            enforce(link, self.subnets)
        except OSError:
            enforce(self.link, self.subnets)
            raise
        self.link, self.leaves = link, 0

    def share(self, shares):
        set_cuts(shares)
        self.shares, self.leaves = shares, 0
        self.plugs.pull([name for share in shares.values() for name in share["unplugged"]])

    def declared(self):
        with open(self.file) as file:
            self.last_read = json.load(file)
        return self.last_read

    def is_orphan(self):
        return not self.file and not self.given.issubset(from_the_engine())

    def answer(self, connection):
        with connection, connection.makefile("rw") as stream:
            verb, *given = json.loads(stream.readline())
            try:
                if self.is_orphan():
                    raise OSError("the service has stopped")
                if verb == "reload" and self.last_read == self.declared():
                    verb = "show"
                if verb == "share":
                    self.share(json.loads(given[0]))
                elif verb != "show":
                    self.change(json.loads(given[0]) if given else self.declared())
                json.dump({**self.link, "shares": self.shares}, stream)
            except OSError as failure:
                json.dump({"error": str(failure)}, stream)

    def serve(self):
        if self.file:
            self.change(self.declared())
        control = socket.create_server(CONTROL, family=socket.AF_UNIX)
        looked = 0
        while (
            self.file
            or self.link != NOTHING
            or self.shares
            or time.monotonic() < self.leaves
            or (self.queue and self.queue.held)
        ):
            sockets = [control, self.queue.socket] if self.queue else [control]
            for ready in select.select(sockets, [], [], self.queue.release() if self.queue else 0.25)[0]:
                if ready is control:
                    self.answer(control.accept()[0])
                else:
                    self.queue.take(self.link)
            if time.monotonic() > looked + 0.2:
                looked = time.monotonic()
                if self.is_orphan():
                    return


def ask(request):
    with socket.socket(socket.AF_UNIX) as connection:
        for _ in range(500):
            if not connection.connect_ex(CONTROL):
                break
            time.sleep(0.02)
        connection.sendall(json.dumps(request).encode() + b"\n")
        answer = json.load(connection.makefile())
    if "error" in answer:
        raise OSError(answer["error"])
    print(json.dumps(answer))


def main(verb, *given):
    if verb not in ("hold", "visit"):
        ask([verb, sys.stdin.read()] if verb == "share" else [verb, *given])
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server = Server(given[0] if given else None)
    try:
        server.serve()
    finally:
        if server.link != NOTHING:
            enforce(NOTHING, server.subnets)
        if server.shares:
            server.share({})


try:
    main(*sys.argv[1:])
except OSError as failure:
    sys.exit(str(failure))
