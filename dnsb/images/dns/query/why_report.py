"""Reads the parts of the JSON report of `dnsviz grok`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from html import unescape
from typing import Any

from dnsb.images.dns.zones import names

# A set of records, or a denial.
Part = Mapping[str, Any]


def record_of(part: Part) -> str:
    name, _, kind = str(part["id"]).rpartition("/IN/")
    return f"{name_of(name)} {kind}"


def name_of(text: str) -> str:
    """DNSViz writes HTML, and escapes other bytes than dnsb does."""
    return names.absolute(unescape(text))


def proofs_of(part: Part) -> list[Part]:
    """Of a denial, or of an answer that a wildcard made."""
    wildcards = (
        proof for entry in part.get("wildcard_proof", {}).values() for proof in entry.get("proof", ())
    )
    return [*part.get("proof", ()), *wildcards]


def links_of(proof: Part) -> list[Part]:
    return [*proof.get("nsec", ()), *proof.get("nsec3", ())]


def errors_of(part: Part) -> dict[str, str]:
    return {
        entry["code"]: unescape(entry["description"]).partition("  ")[0] for entry in part.get("errors", ())
    }


def has_valid_signature(part: Part) -> bool:
    return any(entry["status"] == "VALID" for entry in part.get("rrsig", ()))


def holds(part: Part) -> bool:
    """In a zone whose keys are trusted. DNSViz has no verdict on a denial of keys, only on its parts."""
    if part.get("status") != "UNKNOWN":
        return part.get("status") == "SECURE"
    is_proven = "rdata" in part or any(proof["status"] == "VALID" for proof in proofs_of(part))
    return is_proven and all(map(has_valid_signature, signed_sets(part)))


def signed_sets(part: Part) -> Iterator[Part]:
    if "rdata" in part:
        yield part
    for proof in proofs_of(part):
        yield from links_of(proof)
    yield from part.get("soa", ())
