"""Judges a reply by a `dns` check. Records are compared by what they mean, not by how they are written."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import dns.edns
import dns.exception
import dns.name
import dns.rdata
import dns.rdatatype
from dns.rdtypes.txtbase import TXTBase

from dnsb.core.model import Lab
from dnsb.core.problems import error, suggest
from dnsb.core.values import Map, flag, listed
from dnsb.images.dns.query.reply import NO_REPLY, Reply, ReplyRecord
from dnsb.interfaces.check import Outcome

T = TypeVar("T")
_FLAGS = ("qr", "aa", "tc", "rd", "ra", "ad", "cd")
# In the words of the C library, curl and OpenSSL.
_SILENCE = re.compile(
    r"(?i)timed out|unreachable|no route to host|connection refused|couldn't connect|failed to connect"
)
_RECORD = re.compile(r"(\S+)(?:\s+(\d+))?(?:\s+IN)?\s+(\S+)(?:\s+(.*))?", re.I | re.S)


class _Demand(NamedTuple):
    is_met: bool
    expected: str
    actual: str


def judge(lab: Lab, check: Map, reply: Reply) -> Outcome:
    if str(check.get("rcode")).upper() == NO_REPLY:
        return _silence(reply)
    demands = [*_code_and_answer(lab, check, reply), *_rest(lab, check, reply)]
    ok = reply.rcode != NO_REPLY and all(demand.is_met for demand in demands)
    actual = " ".join([*(demand.actual for demand in demands), *_remarks(reply)])
    if ok:
        return Outcome(True, actual)
    expected = " ".join(demand.expected for demand in demands if demand.expected)
    actual = f"no reply ({reply.failure})" if reply.rcode == NO_REPLY else actual
    detail = f"expected: {expected}\nactual:   {actual}"
    if reply.referral and check.get("authority") is None:
        detail += "\nhint: a referral is no answer; to expect one, give its NS records as 'authority'"
    return Outcome(False, detail)


def _silence(reply: Reply) -> Outcome:
    """A malformed reply is a reply, and so is a certificate that fails."""
    if reply.rcode == NO_REPLY and _SILENCE.search(reply.failure):
        return Outcome(True, f"no reply ({reply.failure})")
    actual = reply.failure or f"{reply.rcode} {_list(reply.values)}" + f" from {reply.member}" * bool(
        reply.member
    )
    return Outcome(False, f"expected: no reply\nactual:   {actual}")


def verify(lab: Lab, check: Map) -> None:
    """Raises for a key that no reply could be judged by."""
    list(_rest(lab, check, Reply(NO_REPLY, "A")))


def _code_and_answer(lab: Lab, check: Map, reply: Reply) -> Iterator[_Demand]:
    given = {key for key in ("rcode", "expect", "authority") if check.get(key) is not None}
    # An extended error comes with many codes.
    any_code = not given and bool(listed(check.get("ede")))
    rcode = str(check.get("rcode") or "NOERROR").upper()
    is_referred = bool(reply.referral) and "authority" not in given
    yield _Demand(
        (any_code or reply.rcode == rcode) and not is_referred, "" if any_code else rcode, reply.rcode
    )
    if "expect" in given:
        texts = listed(check["expect"])
        is_same = _same([_data_matcher(lab, reply.type, text) for text in texts], reply.data)
        yield _Demand(is_same, _list(texts), _list(reply.values))
    elif given or any_code:
        yield _Demand(True, "", _list(reply.values))
    else:
        yield _Demand(bool(reply.data), "with an answer", _list(reply.values))


def _rest(lab: Lab, check: Map, reply: Reply) -> Iterator[_Demand]:
    if check.get("secure") is not None:
        words = {True: "secure", False: "not secure"}
        yield _Demand(
            reply.secure == flag(check["secure"]), words[flag(check["secure"])], words[reply.secure]
        )
    if check.get("ttl") is not None:
        yield _ttl(check["ttl"], reply)
    if check.get("flags") is not None:
        yield _flags(listed(check["flags"]), reply)
    for section, records in (("authority", reply.authority), ("additional", reply.additional)):
        if check.get(section) is not None:
            texts = listed(check[section])
            is_same = _same([_record_matcher(lab, text) for text in texts], records)
            yield _Demand(
                is_same, f"{section} {_list(texts)}", f"{section} {_list(sorted(map(str, records)))}"
            )
    if (member := check.get("member")) is not None:
        actual = f"from {reply.member or 'a member that the routes do not tell'}"
        yield _Demand(reply.member == member, f"from {member}", actual)
    elif reply.member:
        yield _Demand(True, "", f"from {reply.member}")
    if check.get("ede") is not None:
        codes = list(map(_extended_error, listed(check["ede"])))
        is_met = set(codes) <= set(reply.ede) if codes else not reply.ede
        yield _Demand(is_met, f"ede {_list(map(str, codes))}", f"ede {_list(map(str, reply.ede))}")


def _ttl(written: str, reply: Reply) -> _Demand:
    least, _, most = written.partition("-")
    if int(least) > int(most or least):
        raise error("a range of TTLs starts with the lower one", written)
    asked = [record for record in reply.answer if record.data in reply.data]
    denial = [record for record in reply.authority if record.type == "SOA"]
    ttls = sorted({record.ttl for record in asked or reply.referral or denial})
    is_met = bool(ttls) and all(int(least) <= ttl <= int(most or least) for ttl in ttls)
    return _Demand(is_met, f"ttl {written}", f"ttl {', '.join(map(str, ttls)) or 'none'}")


def _flags(written: Sequence[str], reply: Reply) -> _Demand:
    is_met = True
    for text in written:
        for word in text.lower().split():
            if (name := word.removeprefix("-")) not in _FLAGS:
                raise error(f"unknown flag '{word}'", text, f"the flags are: {', '.join(_FLAGS)}")
            is_met &= (name in reply.flags) == (name == word)
    return _Demand(is_met, f"flags {_list(written)}", f"flags {_list(sorted(reply.flags))}")


def _extended_error(text: str) -> int:
    """By its number, or by its name in RFC 8914."""
    if text.isdecimal() and int(text) < 2**16:
        return int(text)
    codes = {code.name.lower().replace("_", "-"): int(code) for code in dns.edns.EDECode}
    if (name := re.sub("[ _]", "-", text.lower())) not in codes:
        raise error(f"unknown extended error '{text}'", text, suggest(name, codes) or "give its number")
    return codes[name]


def _list(texts: Iterable[str]) -> str:
    return f"[{', '.join(texts)}]"


def _remarks(reply: Reply) -> list[str]:
    """Why there is no answer, as far as the reply tells."""
    if reply.data:
        return []
    remarks = [f"(extended error {text})" for text in reply.errors]
    if aliases := [record for record in reply.answer if record.type == "CNAME"]:
        remarks.append(f"(an alias of {aliases[-1].data})")
    elif reply.referral:
        remarks.append(f"(a referral to {reply.referral[0].name})")
    return remarks


def _same(matchers: Sequence[Callable[[T], bool]], actual: Sequence[T]) -> bool:
    return all(any(map(match, actual)) for match in matchers) and all(
        any(match(item) for match in matchers) for item in actual
    )


def _record_matcher(lab: Lab, text: str) -> Callable[[ReplyRecord], bool]:
    try:
        if not (parts := _RECORD.fullmatch(text.strip())):
            raise ValueError
        name, ttl = dns.name.from_text(parts[1]), parts[2] and int(parts[2])
        rdtype = dns.rdatatype.to_text(dns.rdatatype.from_text(parts[3]))
    except (dns.exception.DNSException, ValueError):
        hint = "write NAME [TTL] TYPE [DATA], such as: sub.example.com NS ns.sub.example.com"
        raise error(f"'{text}' is not a record", text, hint) from None
    matches = _data_matcher(lab, rdtype, parts[4], text) if parts[4] else None
    return lambda record: (
        (record.name, record.type) == (name, rdtype)
        and ttl in (None, record.ttl)
        and (not matches or matches(record.data))
    )


def _data_matcher(lab: Lab, rdtype: str, text: str, at: str = "") -> Callable[[dns.rdata.Rdata], bool]:
    def parse(written: str) -> dns.rdata.Rdata:
        return dns.rdata.from_text("IN", rdtype, written, origin=dns.name.root, relativize=False)

    if rdtype in ("TXT", "SPF"):
        strings: tuple[bytes, ...] = ()
        with suppress(dns.exception.DNSException):
            # Outside quotes, a semicolon would start a comment.
            if isinstance(parsed := parse(text), TXTBase) and (text.startswith('"') or ";" not in text):
                strings = parsed.strings
        whole = b"".join(strings) if strings and text.startswith('"') else text.encode()
        return lambda data: (
            isinstance(data, TXTBase) and (data.strings == strings or b"".join(data.strings) == whole)
        )
    service = lab.services.get(text)
    address = {"A": service.ip, "AAAA": service.ip6}.get(rdtype) if service else None
    try:
        expected = parse(address or text)
    except (dns.exception.DNSException, ValueError):
        raise error(f"'{text}' is not valid data for a record of type {rdtype}", at or text) from None
    return lambda data: data == expected
