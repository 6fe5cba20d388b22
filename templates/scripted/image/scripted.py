"""A DNS server, over UDP and TCP, that hands each query to the function `answer` of the user's script."""

import contextlib
import ipaddress
import json
import os
import socket
import sys
import threading
import time
import traceback
from concurrent import futures
from functools import partial
from pathlib import Path

import dns.edns
import dns.exception
import dns.flags
import dns.message
import dns.query
import dns.rcode
import dns.rdataclass
import dns.rdatatype
import dns.rrset

PAYLOAD = 1232
MOST_AT_ONCE = 1000
# Linux's number, which Python names only from 3.12 on.
IP_PKTINFO = 8


class Query:
    """What a script is handed. docs/guides/scripted.md describes it."""

    def __init__(self, message, address, tcp, services):
        self.message = message
        self.name = message.question[0].name.to_text(omit_final_dot=True).lower()
        self.type = dns.rdatatype.to_text(message.question[0].rdtype)
        self.tcp = tcp
        self.client = next((name for name, own in services.items() if address in own), address)
        self.ipv6 = ":" in address
        self._services = services

    def reply(self, *data, ttl=60, rcode="NOERROR", type=None):
        reply = dns.message.make_response(self.message, our_payload=PAYLOAD)
        reply.flags |= dns.flags.AA
        reply.set_rcode(dns.rcode.from_text(rcode))
        return self.rewrite(reply, *data, ttl=ttl, type=type) if data else reply

    def rewrite(self, reply, *data, ttl=60, type=None):
        kind = type or self.type
        texts = [self._address(text, kind) if kind in ("A", "AAAA") else text for text in data]
        owner = self.message.question[0].name
        records = dns.rrset.from_text_list(
            owner, ttl, "IN", kind, texts, origin=dns.name.root, relativize=False
        )
        reply.answer = [records] if texts else []
        return reply

    def _address(self, text, kind):
        """A service's first of that kind."""
        fitting = (
            address for address in self._services.get(text, ()) if (":" in address) == (kind == "AAAA")
        )
        return next(fitting, text)

    def forward(self, server, timeout=3):
        if server not in self._services and not set(server) <= set("0123456789abcdef:."):
            raise LookupError(f"no service named '{server}'")
        address = self._services.get(server, [server])[0]
        if self.tcp:
            return dns.query.tcp(self.message, address, timeout)
        return dns.query.udp(self.message, address, timeout)

    def truncate(self):
        reply = self.reply()
        reply.flags |= dns.flags.TC
        return reply

    def delay(self, seconds):
        time.sleep(seconds)


class Script:
    """The user's code, loaded again whenever a build has replaced its file."""

    def __init__(self, path):
        self.path = path
        self.lock = threading.Lock()
        self.version = self.failure = None

    def refresh(self, anyway=False):
        status = os.stat(self.path)
        version = status.st_ino, status.st_mtime_ns, status.st_size
        with self.lock:
            if anyway or version != self.version:
                settings = json.loads(Path(self.path).read_bytes())
                self.version, self.file, self.services = version, settings["file"], settings["services"]
                scope = {"__name__": "script", "dns": dns}
                try:
                    exec(compile(settings["code"], self.file, "exec"), scope)
                    self.answer, self.failure = scope["answer"], None
                except (Exception, SystemExit) as failure:
                    self.failure = self.explain(failure)

    def explain(self, failure):
        """Logs an error, with the innermost of the user's lines that led to it."""
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(failure.__traceback__)
            if frame.filename == self.file
        ]
        place = f"{self.file}:{lines[-1]}" if lines else self.file
        text = f"{place}: {type(failure).__name__}: {failure}"
        log(f"error: {text}")
        return text

    def respond(self, wire, address, tcp):
        """The bytes to send, if any."""
        try:
            message = dns.message.from_wire(wire)
        except dns.exception.DNSException as failure:
            return log(f"dropped what {address} sent: {failure}")
        if message.flags & dns.flags.QR or len(message.question) != 1:
            return log(f"dropped what {address} sent: it is not one question")
        self.refresh()
        query = Query(message, address, tcp, self.services)
        is_control = query.name in ("status.dnsb", "load.dnsb") and ipaddress.ip_address(address).is_loopback
        if is_control:
            self.refresh(anyway=query.name == "load.dnsb")
            reply, said = (
                query.reply(),
                json.dumps((self.failure or "ok")[:200].encode("ascii", "replace").decode()),
            )
            reply.answer = [dns.rrset.from_text(message.question[0].name, 0, "CH", "TXT", said)]
            return reply.to_wire()
        failure = self.failure
        if not failure:
            try:
                return self.send(query)
            except (Exception, SystemExit) as raised:
                failure = self.explain(raised)
        reply = query.reply(rcode="SERVFAIL")
        reply.flags &= ~dns.flags.AA
        if message.edns >= 0:
            reply.use_edns(payload=PAYLOAD, options=[dns.edns.EDEOption(0, failure[:300])])
        return reply.to_wire()

    def send(self, query):
        limit = 65535 if query.tcp else max(512, query.message.payload)
        reply = self.answer(query)
        if isinstance(reply, dns.message.Message):
            did = "truncated" if reply.flags & dns.flags.TC else dns.rcode.to_text(reply.rcode())
            try:
                reply = reply.to_wire(max_size=limit)
            except dns.exception.TooBig:
                did, reply = "truncated", query.truncate().to_wire()
        elif reply is None or isinstance(reply, bytes):
            did = "dropped" if reply is None else f"{len(reply)} bytes"
        else:
            line = getattr(getattr(self.answer, "__code__", None), "co_firstlineno", 1)
            raise TypeError(
                f"answer(), at line {line}, returned {reply!r}: return query.reply(...), bytes or None"
            )
        log(f"{query.client}: {query.name} {query.type}{' over TCP' * query.tcp}: {did}")
        return reply


def log(text):
    sys.stderr.write(f"{text}\n")


def handle(wire, address, tcp, send):
    try:
        if (reply := script.respond(wire, address, tcp)) is not None:
            send(reply)
    except OSError as failure:
        log(f"cannot reply to {address}: {failure}")


def serve_udp(listener):
    while True:
        wire, arrival, _, peer = listener.recvmsg(65535, 64)
        # An empty one is the probe of an anycast address.
        if wire:
            workers.submit(handle, wire, peer[0], False, partial(send_udp, listener, arrival[0], peer))


def send_udp(listener, arrival, peer, reply):
    """From the address that was asked, by whichever interface leads to the peer."""
    level, kind, data = arrival
    source = data[:16] + bytes(4) if level == socket.IPPROTO_IPV6 else bytes(4) + data[4:]
    listener.sendmsg([reply], [(level, kind, source)], 0, peer)


def serve_tcp(listener):
    while True:
        connection, peer = listener.accept()
        threading.Thread(target=converse, args=(connection, peer[0]), daemon=True).start()


def converse(connection, address):
    """A query that is delayed does not hold up the others on its connection."""
    sending, jobs = threading.Lock(), []

    def send(reply):
        with sending:
            connection.sendall(len(reply).to_bytes(2) + reply)

    connection.settimeout(60)
    with connection, connection.makefile("rb") as stream:
        with contextlib.suppress(OSError):
            while len(size := stream.read(2)) == 2:
                jobs.append(workers.submit(handle, stream.read(int.from_bytes(size)), address, True, send))
        futures.wait(jobs)


def listen(family):
    datagrams = socket.socket(family, socket.SOCK_DGRAM)
    if family == socket.AF_INET6:
        datagrams.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        datagrams.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
    else:
        datagrams.setsockopt(socket.IPPROTO_IP, IP_PKTINFO, 1)
    datagrams.bind(("", 53))
    for serve, listener in (
        (serve_udp, datagrams),
        (serve_tcp, socket.create_server(("", 53), family=family)),
    ):
        threading.Thread(target=serve, args=(listener,), daemon=True).start()


workers = futures.ThreadPoolExecutor(MOST_AT_ONCE)
script = Script(sys.argv[1])
script.refresh()
if script.failure:
    sys.exit(1)
has_ipv6 = any(":" in address for addresses in script.services.values() for address in addresses)
for family in [socket.AF_INET] + [socket.AF_INET6] * has_ipv6:
    listen(family)
threading.Event().wait()
