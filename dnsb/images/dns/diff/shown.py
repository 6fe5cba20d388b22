"""A reply as a resource of a diff."""

from __future__ import annotations

from typing import Any

from dnsb.images.dns.query.packets import Gist, RawRecord
from dnsb.images.dns.query.questions import Question


def comparable(gist: Gist, negative_ttl: bool = False) -> Gist:
    """Without serials, and without the TTLs that a cache counts down."""
    answer = frozenset(record.without_serial() for record in gist.answer)
    if not gist.authoritative:
        answer = frozenset(record._replace(ttl=0) for record in answer)
    keeps_ttl = negative_ttl and gist.authoritative
    return gist._replace(answer=answer, negative_ttl=gist.negative_ttl if keeps_ttl else None)


def is_empty(gist: Gist | None) -> bool:
    """Whether it says that there is no such record."""
    return gist is None or (gist.rcode in ("NOERROR", "NXDOMAIN") and not gist.answer and not gist.referral)


def resource(question: Question, gist: Gist) -> dict[str, Any]:
    """`gist` is `comparable`."""
    kind = question[1]
    data = [record for record in gist.answer if record.kind == kind]
    ttls = sorted({record.ttl for record in data}) if gist.authoritative else ()
    on_the_way = [record for record in gist.answer if record.kind != kind]
    fields = {
        "rcode": gist.rcode if gist.rcode != "NOERROR" or is_empty(gist) else None,
        "data": sorted(map(_value, data)),
        "ttl": ttls[0] if len(ttls) == 1 else list(ttls),
        "aliases": sorted(_line(record, gist.authoritative) for record in on_the_way),
        "referral": sorted(map(str, gist.referral)),
        "glue": sorted(map(str, gist.glue)),
        "negative ttl": gist.negative_ttl,
        "secure": gist.secure or None,
    }
    return {key: value for key, value in fields.items() if value not in (None, [])}


def changed_fields(question: Question, old: Gist, new: Gist) -> tuple[dict[str, Any], dict[str, Any]]:
    """Of two that differ, only the fields that do."""
    before, after = resource(question, old), resource(question, new)
    if before == after:
        return {"authoritative": old.authoritative}, {"authoritative": new.authoritative}
    kept = [key for key in before if before[key] == after.get(key)]
    for key in kept:
        del before[key], after[key]
    return before, after


def _value(record: RawRecord) -> str:
    if record.kind != "SOA":
        return record.value
    words = record.value.split()
    return " ".join([*words[:2], "SERIAL", *words[3:]])


def _line(record: RawRecord, timed: bool) -> str:
    return str(record) if timed else f"{record.name} {record.kind} {record.value}"
