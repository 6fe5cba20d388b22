"""A revision whose copies run their daemons, at the lab's addresses, on a network that is theirs alone.

An engine allows no second network with the lab's subnet. So a helper holds a bridge, and each copy has
a veth pair to it. They share the helper's processes, which lets them name it by its pid, 1.
"""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from dnsb.core.problems import error
from dnsb.core.words import quoted
from dnsb.runtime.base import Helper, Instance, Result, started_helper
from dnsb.runtime.replica_subnets import CopiedSubnets
from dnsb.runtime.revision import COPY_SECONDS, Revision

_BRIDGE = "ip link add lab type bridge; ip address add $0 dev lab; ip link set lab up"
_PLUG = """ip link add eth0 type veth peer name $0 netns 1
ip address add $1 dev eth0; ip link set eth0 up; ip route add default via $2"""
_ATTACH = "ip link set $0 master lab up"
_ADD_CLIENTS = 'for address; do echo "address replace $address/32 dev lo"; done | ip -batch -'
_LOG, _ENDED = "/var/tmp/dnsb-daemon.log", "/var/tmp/dnsb-daemon.ended"
_START = f"""mkdir -p /var/tmp $0; ("$@"; touch {_ENDED}) </dev/null >{_LOG} 2>&1 &"""
_ENDED_STATUS = 3
_AWAIT = f"""for try in $(seq $(($1 * 10))); do
  sh -c "$0" >/dev/null 2>&1 && exit; [ ! -e {_ENDED} ] || exit {_ENDED_STATUS}; sleep 0.1
done; exit 1"""


class Replica(Revision):
    """Nothing leads out of its network. `connect` comes before any other work."""

    # NSD takes a zone file of the year 1970 for one that it has read already.
    unpack = (*Revision.unpack, "--touch")

    def connect(self, services: Sequence[str], clients: Collection[str]) -> None:
        """Makes the network for `services`, on which `as_client` may send from each address of `clients`."""
        # By service: the container that has its place on the network.
        self._plugs: dict[str, Instance] = {}
        own = [name for name in services if self.lab.services[name].image.generated]
        if not own:
            raise error("the copies need a server whose image dnsb makes, for the tools in it")
        self._tools = self.specs[own[0]].image
        self.provide(self._tools)
        machine = self.lab.services[services[0]].machine
        if self.lab.subnets:
            self._subnets = CopiedSubnets(self.lab, [self.lab.services[name] for name in services])
            self._switch = self._router(machine)
        else:
            self._switch = self._helper(self._tools, machine=machine)
            self._run(self._switch, _BRIDGE, f"{self.lab.gateway}/{self.lab.inet.prefixlen}")
        self._run(self._switch, _ADD_CLIENTS, "sh", *clients)

    def _router(self, machine: str) -> Instance:
        image, rules = self._tools, self._subnets.nat()
        if rules:
            # Only a router's image has `nft`.
            image = next(spec.image for spec in self.specs.values() if spec.service.nat)
            self.provide(image)
        router = self._helper(image, machine=machine, sysctls=self._subnets.sysctls())
        self._ip(router, [*self._subnets.switch(), *self._subnets.anycast(4)])
        self._ip(router, self._subnets.anycast(6), "-6")
        if rules:
            self._run(router, "nft --file -", stdin=rules)
        return router

    def start(self, service: str) -> None:
        spec, keys = self.specs[service], self.lab.services[service].compose
        entrypoint = spec.entrypoint if keys.entrypoint is None else _words(keys.entrypoint)
        command = spec.command if keys.command is None else _words(keys.command)
        variables = [f"{name}={value}" for name, value in spec.compose.get("environment", {}).items()]
        folders = " ".join([*spec.volumes.values(), *spec.lasting.values()])
        setup = () if spec.service.subnets else spec.network_setup
        self.exec(service, ["sh", "-c", _START, folders, "env", *variables, *setup, *entrypoint, *command])

    def await_ready(self, service: str, seconds: int) -> bool:
        """Whether its probe passes in time. Raises if the daemon has ended."""
        probe = self.specs[service].probe or "true"
        code = self.exec(service, ["sh", "-c", _AWAIT, probe, str(seconds)], timeout=seconds).code
        if code == _ENDED_STATUS:
            raise error(f"'{service}' does not start:{quoted(self.log(service).splitlines()[-10:])}")
        return not code

    def log(self, service: str) -> str:
        return self.exec(service, ["cat", _LOG]).stdout

    def as_client(self, server: str, argv: Sequence[str], **how: Any) -> Result:
        """Of the copies that share an anycast address, `server` is the one that it reaches."""
        if self.lab.services[server].anycast:
            argv = ["setpriv", f"--reuid={self._subnets.user_for(server)}", *argv]
        return self.runtime.exec(self._switch, argv, **how)

    def run_tool(self, service: str, argv: Sequence[str], **how: Any) -> Result:
        self.running(service)
        return self.runtime.exec(self._plugs[service], argv, **how)

    def new_copy(self, service: str, image: str) -> Instance:
        # Another's image may lack `ip` and `perl`, so one of dnsb's holds its place on the network.
        is_own = self.lab.services[service].image.generated
        spec = self.specs[service]
        sysctls = self.specs[spec.network_helper or service].compose.get("sysctls", {})
        plug = self._helper(image if is_own else self._tools, sharing=self._switch, sysctls=sysctls)
        port, address = f"port{len(self._plugs)}", self.lab.services[service].rip
        self._plugs[service] = plug
        if spec.service.subnets:
            self._ip(plug, self._subnets.plug(spec.service, port))
            self._ip(self._switch, self._subnets.attach(spec.service, port))
        else:
            self._run(plug, _PLUG, port, f"{address}/{self.lab.inet.prefixlen}", str(self.lab.gateway))
            self._run(self._switch, _ATTACH, port)
        return plug if is_own else self._helper(image, beside=plug)

    def _helper(self, image: str, sharing: Instance | None = None, **how: Any) -> Instance:
        if sharing:
            how |= {"processes_of": sharing, "machine": sharing.machine}
        helper = Helper("compile", image, ["sleep", str(COPY_SECONDS)], capabilities=["NET_ADMIN"], **how)
        return self.cleanup.enter_context(started_helper(self.runtime, helper))

    def _ip(self, container: Instance, commands: Iterable[str], family: str = "") -> None:
        if text := "".join(f"{command}\n" for command in commands):
            self._run(container, f"ip {family} -batch -", stdin=text)

    def _run(self, container: Instance, script: str, *arguments: str, stdin: str = "") -> None:
        result = self.runtime.exec(container, ["sh", "-ec", script, *arguments], stdin=stdin.encode() or None)
        if result.code:
            raise error(f"cannot make a network for the copies:{quoted(result.output.splitlines()[-5:])}")


def _words(command: str | Sequence[str]) -> Sequence[str]:
    return shlex.split(command) if isinstance(command, str) else command
