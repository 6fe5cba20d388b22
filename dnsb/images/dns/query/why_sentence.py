"""Puts the report of `dnsviz grok` into a sentence: the first link from the anchor down that does not hold.

Every status here is DNSViz's. It marks all below a broken link as bogus, so the work is to find the topmost.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from dnsb.images.dns.query.reply import NO_REPLY, Reply
from dnsb.images.dns.query.why_report import (
    Part,
    errors_of,
    has_valid_signature,
    holds,
    name_of,
    proofs_of,
    record_of,
    signed_sets,
)
from dnsb.images.dns.zones import names
from dnsb.images.dns.zones.names import ROOT, plain

Status = Literal["secure", "insecure", "bogus", "unknown"]
_OPENINGS = {
    "secure": "The answer is secure",
    "insecure": "The answer is insecure",
    "bogus": "Validation fails",
    "unknown": "There is nothing to validate",
}
_WORST_FIRST = ("bogus", "unknown", "insecure", "secure")
_DENIALS = ("nxdomain", "nodata")


class Explanation(NamedTuple):
    status: Status
    # A word for programs, such as "expired". The guide lists them.
    cause: str
    zone: str
    # `NAME TYPE`
    record: str
    sentence: str


def _said(status: Status, cause: str, zone: str, record: str, clause: str) -> Explanation:
    where = f" in {_zone(zone)}" if zone and status in ("bogus", "insecure") else ""
    return Explanation(status, cause, zone, record, f"{_OPENINGS[status]}{where}: {clause}.")


def _zone(name: str) -> str:
    return "the root zone" if name == ROOT else plain(name)


def _shown(record: str) -> str:
    name, kind = record.split()
    return f"{plain(name)} {kind}"


class ChainReport:
    def __init__(
        self,
        report: Mapping[str, Any],
        via: str,
        anchors: Collection[str],
        unmatched: Mapping[str, Sequence[str]],
        exempt: Collection[str],
    ) -> None:
        """`unmatched` anchors fit no key of their zone. `via` does not validate `exempt` zones."""
        self._report = {name_of(name): entry for name, entry in report.items()}
        self._via, self._anchors, self._unmatched, self._exempt = via, anchors, unmatched, exempt

    def explain(self, name: str, kind: str, reply: Reply) -> Explanation:
        # DNSViz follows an alias even where the alias was asked for.
        parts = self._parts(name, kind)[: 1 if kind == "CNAME" else None]
        if not parts:
            return self._unanswered(name, kind)
        # An alias has a part for each name on the way.
        found = min(map(self._judge, parts), key=lambda explanation: _WORST_FIRST.index(explanation.status))
        seen = "bogus" if reply.rcode == "SERVFAIL" else "secure" if reply.secure else "insecure"
        if found.status in (seen, "unknown"):
            return found
        proofs = (proof for part in parts for proof in proofs_of(part))
        links = [link for proof in proofs for link in proof.get("nsec3", ())]
        rounds = max((int(link["rdata"][0].split()[2]) for link in links), default=0)
        if found.status == "secure" and rounds and reply.rcode in ("NOERROR", "NXDOMAIN"):
            clause = f"its signatures hold, but '{self._via}' does not vouch for {rounds} NSEC3 iterations"
            return _said("insecure", "nsec3-iterations", found.zone, record_of(links[0]), clause)
        return found._replace(sentence=f"{found.sentence} {self._disagreement(reply)}")

    def _disagreement(self, reply: Reply) -> str:
        if reply.rcode not in ("NOERROR", "NXDOMAIN"):
            gave = "no reply" if reply.rcode == NO_REPLY else reply.rcode
            return (
                f"Yet '{self._via}' gave {gave}: it may remember a failure, or have other anchors or rules."
            )
        if reply.secure:
            return f"Yet '{self._via}' took it for secure: it may remember that, or have other anchors."
        return f"Yet '{self._via}' answered without the AD flag, so it did not validate this."

    def _query(self, name: str, kind: str) -> Part:
        queries = self._report.get(name, {}).get("queries", {})
        return next(
            (found for key, found in queries.items() if record_of({"id": key}) == f"{name} {kind}"), {}
        )

    def _parts(self, name: str, kind: str) -> list[Part]:
        found = self._query(name, kind)
        # The alias that a DNAME makes has no signature of its own.
        answers = (part.get("dname", [{}])[0].get("dname", part) for part in found.get("answer", ()))
        return [*answers, *(part for denial in _DENIALS for part in found.get(denial, ()))]

    def _unanswered(self, name: str, kind: str) -> Explanation:
        zones = [zone for zone in (name, *names.ancestors(name)) if "zone" in self._report.get(zone, ())]
        clause = f"'{self._via}' gets no answer to {plain(name)} {kind} even without validation"
        return _said("unknown", "no-answer", next(iter(zones), ""), f"{name} {kind}", clause)

    def _judge(self, part: Part) -> Explanation:
        record = record_of(part)
        name, kind = record.split()
        # A DS belongs to the zone above.
        above = [*[name] * (kind != "DS" or name == ROOT), *names.ancestors(name)]
        chain = [zone for zone in above if zone in self._anchors or "zone" in self._report.get(zone, ())]
        home = next(iter(chain), "")
        anchor = next((zone for zone in above if zone in self._anchors or zone in self._exempt), None)
        if anchor is None:
            return _said(
                "insecure", "no-anchor", home, record, f"the lab has no trust anchor above {plain(name)}"
            )
        if anchor not in self._anchors:
            clause = (
                f"'{self._via}' reaches this unsigned zone by 'forward' or 'stub', and does not validate it"
            )
            return _said("insecure", "exempt", anchor, record, clause)
        if anchor in self._unmatched:
            tags = " or ".join(ds.split()[0] for ds in self._unmatched[anchor])
            clause = (
                f"no key has the tag, algorithm and digest of its trust anchor ({tags}); {self._keys(anchor)}"
            )
            return _said("bogus", "anchor-mismatch", anchor, f"{anchor} DNSKEY", clause)
        chain = chain[chain.index(anchor) :: -1]
        for parent, zone in zip([None, *chain], chain, strict=False):
            if self._report.get(zone, {}).get("zone", {}).get("status") != "SECURE":
                return self._entry(zone, parent)
        if not holds(part):
            return self._fault(part, home)
        end = _shown(record) if "rdata" in part else f"the denial of {_shown(record)}"
        clause = f"every signature holds, from the trust anchor of {_zone(anchor)} to {end}"
        return _said("secure", "secure", home, record, clause)

    def _entry(self, zone: str, parent: str | None) -> Explanation:
        """Why the zone's keys are not trusted, though its parent's are."""
        ds_records = self._report.get(zone, {}).get("delegation", {}).get("ds", ()) if parent else ()
        tags = [ds["key_tag"] for ds in ds_records if ds["status"] == "VALID"]
        if parent and not tags:
            return self._delegation(zone, parent, ds_records)
        for part in self._parts(zone, "DS") if parent else ():
            if parent and part.get("status") != "SECURE":
                return self._fault(part, parent)
        for part in self._parts(zone, "DNSKEY"):
            signatures = [entry for entry in part.get("rrsig", ()) if entry["key_tag"] in tags or not parent]
            if part.get("rrsig") and not signatures:
                clause = f"the DS is for key {tags[0]}, which does not sign {plain(zone)} DNSKEY"
                return _said("bogus", "ds-key-does-not-sign", zone, f"{zone} DNSKEY", clause)
            return self._signature({**part, "rrsig": signatures}, zone)
        return self._unanswered(zone, "DNSKEY")

    def _delegation(self, zone: str, parent: str, ds_records: Sequence[Part]) -> Explanation:
        """It has no DS that matches a key."""
        record, parts = f"{zone} DS", self._parts(zone, "DS")
        if not parts:
            return self._unanswered(zone, "DS")
        if broken := next((part for part in parts if part.get("status") == "BOGUS"), None):
            return self._fault(broken, parent)
        if not ds_records:
            by = ", by NSEC3 opt-out" if any(proof.get("opt_out") for proof in proofs_of(parts[0])) else ""
            signed = "is signed, but" if self._report[zone].get("dnskey") else "is not signed, and"
            return _said(
                "insecure", "no-ds", zone, record, f"it {signed} {_zone(parent)} has no DS for it{by}"
            )
        ds = next((ds for ds in ds_records if ds["status"] == "INVALID_DIGEST"), ds_records[0])
        subject = f"its DS in {_zone(parent)}"
        if self._report[zone]["delegation"]["status"] == "INSECURE":
            numbers = f"algorithm {ds['algorithm']} and digest type {ds['digest_type']}"
            return _said(
                "insecure",
                "unknown-algorithm",
                zone,
                record,
                f"{subject} has {numbers}, which no validator can use",
            )
        if ds["status"] == "INVALID_DIGEST":
            return _said(
                "bogus",
                "ds-digest",
                zone,
                record,
                f"{subject} has a digest that is not that of key {ds['key_tag']}",
            )
        if not self._parts(zone, "DNSKEY"):
            return self._unanswered(zone, "DNSKEY")
        clause = (
            f"{subject} is for key {ds['key_tag']} with algorithm {ds['algorithm']}, but {self._keys(zone)}"
        )
        return _said("bogus", "ds-without-key", zone, record, clause)

    def _keys(self, zone: str) -> str:
        def described(key: Part) -> str:
            job = "no zone flag" if not key["flags"] & 256 else "KSK" if key["flags"] & 1 else "ZSK"
            return f"{key['key_tag']} ({job}, algorithm {key['algorithm']})"

        keys = sorted(self._report.get(zone, {}).get("dnskey", ()), key=lambda key: -key["flags"])
        return (
            f"the zone has only {' and '.join(map(described, keys))}"
            if keys
            else "the zone has no DNSKEY record"
        )

    def _fault(self, part: Part, zone: str) -> Explanation:
        """Why a part is not secure, though its zone's keys are."""
        record, proofs, errors = record_of(part), proofs_of(part), errors_of(part)
        for signed in signed_sets(part):
            if not has_valid_signature(signed):
                return self._signature(signed, zone)
        if part.get("status") == "INSECURE" and any(proof.get("opt_out") for proof in proofs):
            clause = (
                f"with NSEC3 opt-out, the denial of {_shown(record)} leaves room for an unsigned delegation"
            )
            return _said("insecure", "opt-out", zone, record, clause)
        claim = (
            f"the wildcard answer to {_shown(record)}"
            if "rdata" in part
            else f"the denial of {_shown(record)}"
        )
        if not proofs:
            return _said(
                "bogus", "missing-proof", zone, record, f"{claim} comes with no NSEC or NSEC3 record"
            )
        errors = {code: text for proof in proofs for code, text in errors_of(proof).items()} or errors
        kind = "NSEC3" if proofs[0].get("nsec3") else "NSEC"
        if "STYPE_IN_BITMAP" in errors or "REFERRAL_WITH_DS" in errors:
            clause = f"{_shown(record)} is missing, though the {kind} record of that name lists it"
            return _said("bogus", "listed-but-missing", zone, record, clause)
        detail = "".join(f" (DNSViz: {text.rstrip('.')})" for text in list(errors.values())[:1])
        return _said("bogus", "wrong-proof", zone, record, f"the {kind} records do not prove {claim}{detail}")

    def _signature(self, part: Part, zone: str) -> Explanation:
        """Why no signature of a set is valid."""
        record = record_of(part)
        # One by a key of the zone says more than one by a key that is gone.
        signatures = sorted(
            part.get("rrsig", ()), key=lambda entry: entry["status"].startswith("INDETERMINATE")
        )
        if not signatures:
            return _said("bogus", "missing-signature", zone, record, f"{_shown(record)} has no signature")
        first = signatures[0]
        subject = f"the signature of {_shown(record)} by key {first['key_tag']}"
        if first["expiration"] < first["inception"]:
            cause, clause = (
                "expired-before-valid",
                f"expired at {first['expiration']}, before it began to be valid",
            )
        elif first["status"] == "EXPIRED":
            cause, clause = "expired", f"expired at {first['expiration']}"
        elif first["status"] == "PREMATURE":
            cause, clause = "not-yet-valid", f"is not valid until {first['inception']}"
        elif first["status"] == "INDETERMINATE_NO_DNSKEY":
            cause, clause = "signature-without-key", f"cannot be checked, since {self._keys(zone)}"
        elif first["status"] == "INVALID_SIG":
            cause, clause = "wrong-signature", "does not match the records"
        else:
            cause = "unusable-signature"
            reason = next(iter(errors_of(first).values()), first["status"]).rstrip(".")
            clause = f"does not count (DNSViz: {reason})"
        return _said("bogus", cause, zone, record, f"{subject} {clause}")
