#!/usr/bin/python3 -IS
"""forward HOST PORT[-PORT]/PROTOCOL...: passes what comes to these ports on to the same ports of HOST.

It calls nobody but HOST, and sends outward only to a client that has called. So it is no way out.
"""

import asyncio
import resource
import socket
import sys
import time
from contextlib import suppress

LISTENING = "/dev/shm/listening"
IDLE_SECONDS = 90
MOST_CLIENTS = 8192
SIZE = 65536


def is_own(address):
    """This container's DNS server is its own loopback, so that no name is looked up outside the lab."""
    return address[0].startswith("127.")


async def pour(reader, writer):
    while data := await reader.read(SIZE):
        writer.write(data)
        await writer.drain()
    writer.write_eof()


async def serve_tcp(target):
    async def connect(reader, writer):
        writers = [writer]
        # As from Docker's own proxy, a client of a service that does not listen sees its connection closed.
        with suppress(OSError, ExceptionGroup):
            if not is_own(writer.get_extra_info("peername") or ["127."]):
                far_reader, far_writer = await asyncio.open_connection(*target, family=socket.AF_INET)
                writers.append(far_writer)
                async with asyncio.TaskGroup() as both:
                    both.create_task(pour(reader, far_writer))
                    both.create_task(pour(far_reader, writer))
        for end in writers:
            end.close()

    return await asyncio.start_server(connect, "0.0.0.0", target[1], backlog=1024)


class Datagrams:
    """Each client gets a socket of its own toward the service, by which the replies find their way back."""

    def __init__(self):
        self.loop = asyncio.get_running_loop()
        # By listener and client: that socket, and when it was last used. The longest unused comes first.
        self.clients = {}

    def open(self):
        made = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        made.setblocking(False)
        return made

    def serve(self, target):
        listener = self.open()
        listener.bind(("0.0.0.0", target[1]))
        self.loop.add_reader(listener, self.inward, listener, target)

    def inward(self, listener, target):
        with suppress(OSError):
            data, client = listener.recvfrom(SIZE)
            if is_own(client):
                return
            key = listener, client
            if key not in self.clients:
                far = self.open()
                far.connect(target)
                self.loop.add_reader(far, self.outward, far, key)
                self.clients[key] = far, time.monotonic()
                self.forget()
            self.use(key).send(data)

    def outward(self, far, key):
        with suppress(OSError):
            key[0].sendto(far.recv(SIZE), key[1])
            self.use(key)

    def use(self, key):
        far, _ = self.clients.pop(key)
        self.clients[key] = far, time.monotonic()
        return far

    def forget(self):
        while self.clients:
            key, (far, used) = next(iter(self.clients.items()))
            if len(self.clients) <= MOST_CLIENTS and time.monotonic() < used + IDLE_SECONDS:
                return
            self.loop.remove_reader(far)
            far.close()
            del self.clients[key]


async def main(host, *words):
    datagrams, servers, ports = Datagrams(), [], set()
    for word in words:
        span, protocol = word.split("/")
        ends = list(map(int, span.split("-")))
        ports.update((port, protocol) for port in range(ends[0], ends[-1] + 1))
    for port, protocol in ports:
        if protocol == "udp":
            datagrams.serve((host, port))
        else:
            servers.append(await serve_tcp((host, port)))
    open(LISTENING, "w").close()
    while True:
        await asyncio.sleep(5)
        datagrams.forget()


resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
asyncio.run(main(*sys.argv[1:]))
