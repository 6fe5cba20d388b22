"""The `dns` check, as a build sees it. `answers` runs it."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from ipaddress import IPv4Address
from typing import TYPE_CHECKING

from dnsb import images
from dnsb.core import lazy, slow
from dnsb.core.doc import Map, Text, listed
from dnsb.core.model import Lab
from dnsb.core.problems import error, position, suggest
from dnsb.core.schema import boolean, one_or_list, text
from dnsb.images.agents import agent_of
from dnsb.images.dns.server import dns_software
from dnsb.interfaces.check import CheckKind, Outcome, require_container

if TYPE_CHECKING:
    from dnsb.images.dns import answers
    from dnsb.runtime.running import RunningLab
else:
    answers = lazy.Module("dnsb.images.dns.answers")

_RCODES = (
    "NOERROR",
    "FORMERR",
    "SERVFAIL",
    "NXDOMAIN",
    "NOTIMP",
    "REFUSED",
    "YXDOMAIN",
    "NOTAUTH",
    "BADVERS",
)
# The commonest types, which spare a build the import of dnspython.
_USUAL_TYPES = {"A", "AAAA", "CAA", "CNAME", "DNSKEY", "DS", "MX", "NS", "PTR", "SOA", "SRV", "TXT"}


class DnsCheck(CheckKind):
    name = "dns"
    keys = {
        "dns": text("The question: NAME TYPE. The type is A by default."),
        "via": text("The service to ask."),
        "expect": one_or_list(text(), "The data of all the answer's records, in any order."),
        "rcode": text("The reply's code, such as NXDOMAIN; NOERROR by default."),
        "secure": boolean("Whether the reply carries the AD flag."),
    }
    required = ("via",)
    seconds = 10
    shows_result = True
    read_only = True

    def verify(self, lab: Lab, check: Map) -> None:
        lab.service(check["via"])
        question = check["dns"]
        words = question.split()
        if len(words) not in (1, 2):
            raise error("'dns' must be a name and a type", question, "for example: www.example.com A")
        if len(words) == 2 and words[1].upper() not in _USUAL_TYPES:
            try:
                slow.dns_rdatatype.from_text(words[1])
            except (slow.dns_exception.DNSException, ValueError):
                at = Text.at(question, position(question)).part(
                    question.rindex(words[1]), len(question.rstrip())
                )
                raise error(
                    f"unknown record type '{words[1]}'", at, suggest(words[1], sorted(_USUAL_TYPES))
                ) from None
        rcode = check.get("rcode")
        if rcode is not None and rcode.upper() not in _RCODES:
            raise error(f"unknown reply code '{rcode}'", rcode, suggest(rcode, _RCODES))
        if words[1:] in ([], ["A"], ["a"]):
            for data in listed(check.get("expect")):
                if data not in lab.services and not _is_address(data):
                    hint = (
                        "write several as a list: [192.0.2.1, 192.0.2.2]" if re.search("[, ]", data) else None
                    )
                    raise error(f"'{data}' is neither an IPv4 address nor a service", data, hint)
        _require_server(lab, check["via"])

    def run(self, running: RunningLab, check: Map) -> Outcome:
        return answers.check_dns(running, check)


def _require_server(lab: Lab, name: str) -> None:
    """Refuses a node on which nothing can come to answer: a server, the user's code or an earlier check."""
    service = lab.service(name)
    require_container(service, name)
    own = any(key in service.config for key in ("command", "entrypoint", "compose")) or service.systemd
    if own or not service.image.generated or dns_software(service) or agent_of(service):
        return
    guests = any(other.config.get("network_mode") == f"service:{name}" for other in lab.services.values())
    commands = (check for check in listed(lab.doc.get("checks")) if check and "run" in check)
    used = any(fnmatchcase(name, str(glob)) for check in commands for glob in listed(check.get("node")))
    if not (guests or used) and images.SOFTWARE.is_shipped(str(service.software)):
        resolver = service.config.get("resolver")
        hint = f"ask its resolver: 'via: {resolver}'" if resolver else "'via' names the server to ask"
        raise error(f"'{name}' runs no DNS server", name, hint)


def _is_address(data: str) -> bool:
    try:
        return bool(IPv4Address(data))
    except ValueError:
        return False


DNS = DnsCheck()
