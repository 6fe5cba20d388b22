"""The `dns` check, as a build sees it. `answers` runs it."""

from __future__ import annotations

import re
from ipaddress import IPv4Address
from typing import TYPE_CHECKING

from dnsb.core.model import Lab, Service
from dnsb.core.problems import error, position, suggest
from dnsb.core.schema import boolean, integer, one_or_list, text
from dnsb.core.values import Map, Text, flag, listed
from dnsb.images.dns.query import via
from dnsb.interfaces.check import CheckKind, Outcome, require_container

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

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
    "NO REPLY",
)
_ABOUT_A_REPLY = ("expect", "secure", "ttl", "flags", "authority", "additional", "ede", "member")
# The commonest types, which spare a build the import of dnspython.
_USUAL_TYPES = {"A", "AAAA", "CAA", "CNAME", "DNSKEY", "DS", "MX", "NS", "PTR", "SOA", "SRV", "TXT"}


class DnsCheck(CheckKind):
    name = "dns"
    keys = {
        "dns": text("The question: NAME TYPE. The type is A by default."),
        "via": one_or_list(
            text(), "Whom to ask: names, globs or addresses. By default the resolver of `from`."
        ),
        "expect": one_or_list(text(), "The data of all the answer's records, in any order."),
        "rcode": text(
            "The reply's code, such as NXDOMAIN; NOERROR by default. NO REPLY means that none comes."
        ),
        "secure": boolean("Whether the reply carries the AD flag."),
        "ttl": text(
            "The TTL of the answer, or a range such as 290-300.",
            pattern="[0-9]{1,10}(-[0-9]{1,10})?",
            means="a number of seconds, or a range such as 290-300",
        ),
        "flags": one_or_list(text(), "Flags that the reply has, such as aa, or with a minus lacks: -ra."),
        "authority": one_or_list(text(), "All records of that section, each as NAME [TTL] TYPE [DATA]."),
        "additional": one_or_list(text(), "Likewise, such as a referral's glue."),
        "ede": one_or_list(text(), "Extended errors that the reply has, by number or name. [] means none."),
        "from": text("The service that asks. By default the server asks itself."),
        "member": text("The service that must answer at the anycast address."),
        "max_queries": integer("The most queries that the resolver may send for this answer."),
        "flush": boolean("Empties the resolver's cache first."),
        "ipv6": boolean("Asks at the service's IPv6 address."),
        "over": text("How to ask: udp, tcp, tls or https. The last two verify the server by the lab's CA."),
    }
    seconds = 10
    shows_result = True
    read_only = True

    def verify(self, lab: Lab, check: Map) -> None:
        if check.get("from") is not None:
            _verify_client(lab, check)
        if not via.asked(lab, check):
            raise error("'via' is empty, so this check would check nothing", check.key("via"))
        question = check["dns"]
        words = question.split()
        if len(words) not in (1, 2):
            raise error("'dns' must be a name and a type", question, "for example: www.example.com A")
        if len(words) == 2 and words[1].upper() not in _USUAL_TYPES:
            import dns.exception
            import dns.rdatatype

            try:
                dns.rdatatype.from_text(words[1])
            except (dns.exception.DNSException, ValueError):
                at = Text.at(question, position(question)).part(
                    question.rindex(words[1]), len(question.rstrip())
                )
                raise error(
                    f"unknown record type '{words[1]}'", at, suggest(words[1], sorted(_USUAL_TYPES))
                ) from None
        rcode = check.get("rcode")
        if rcode is not None and rcode.upper() not in _RCODES:
            raise error(f"unknown reply code '{rcode}'", rcode, suggest(rcode, _RCODES))
        for key in _ABOUT_A_REPLY if rcode is not None and rcode.upper() == "NO REPLY" else ():
            if check.get(key) is not None:
                raise error(f"'{key}' needs a reply, and this check expects none", check.key(key))
        if words[1:] in ([], ["A"], ["a"]):
            for data in listed(check.get("expect")):
                if data not in lab.services and not _is_address(data):
                    hint = (
                        "write several as a list: [192.0.2.1, 192.0.2.2]" if re.search("[, ]", data) else None
                    )
                    raise error(f"'{data}' is neither an IPv4 address nor a service", data, hint)
        if any(check.get(key) is not None for key in ("ttl", "flags", "authority", "additional", "ede")):
            from dnsb.images.dns.query import expected

            expected.verify(lab, check)
        for server in self.nodes(lab, check):
            if check.get("over") is not None:
                via.require_transport(server, check["over"], [*words, "A"][1].upper())
        for place in via.places(lab, via.asked(lab, check)):
            via.address_for(lab, place, flag(check.get("ipv6")), check.get("ipv6"))
            if check.get("from") is None:
                via.require_client(lab, place, "'from'")
            if check.get("member") is not None:
                _verify_member(lab, place, check["member"])

    def nodes(self, lab: Lab, check: Map) -> list[Service]:
        return via.servers(lab, via.asked(lab, check))

    def wait(self, check: Map) -> float:
        """A question changes nothing, and a change takes a moment to reach the secondaries."""
        return float(check.get("wait") or check.get("timeout") or self.seconds)

    def run(self, running: RunningLab, check: Map) -> Outcome:
        from dnsb.images.dns.query import answers

        return answers.check_dns(running, check, self.timeout(check))


def _verify_member(lab: Lab, place: str, member: Text) -> None:
    address = via.address_in(lab, place)
    if not any(address in holder.anycast for holder in via.holders(lab, place)):
        raise error(f"'member' needs an anycast address in 'via', and '{place}' is none", member)
    if address not in lab.service(member).anycast:
        hint = f"these do: {', '.join(holder.name for holder in via.holders(lab, place))}"
        raise error(f"'{member}' does not have the address {place}", member, hint)


def _verify_client(lab: Lab, check: Map) -> None:
    require_container(lab.service(check["from"]), check["from"])
    if check.get("max_queries") is not None:
        message = "'max_queries' counts at the server, so it cannot go with 'from'"
        raise error(message, check.key("max_queries"), "write two checks")


def _is_address(data: str) -> bool:
    try:
        return bool(IPv4Address(data))
    except ValueError:
        return False


DNS = DnsCheck()
