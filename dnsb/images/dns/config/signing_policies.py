"""Finds the zones that a user's config has its server sign, and the keys that their policies call for."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dnsb.images.dns.config import bind_parser, knot
from dnsb.images.dns.config.bind_parser import Statement, named
from dnsb.images.dns.config.fragments import Fragments
from dnsb.images.dns.config.knot_parser import words
from dnsb.images.dns.config.merge import dotted
from dnsb.images.dns.config.user_config import EXTRA, Span, UserConfig

# As BIND and Knot spell them.
_ALGORITHMS = {
    **{"rsasha1": 5, "nsec3rsasha1": 7, "rsasha1-nsec3-sha1": 7, "rsasha256": 8, "rsasha512": 10},
    **{"ecdsap256sha256": 13, "ecdsa256": 13, "ecdsap384sha384": 14, "ecdsa384": 14, "ed25519": 15},
}
_ON = ("on", "true")
_SERVED = ("primary", "master", "secondary", "slave")


class PolicyKey(NamedTuple):
    # "ksk", "zsk", or "csk" for both jobs.
    job: str
    # 0 for one that dnsb does not know.
    algorithm: int
    bits: int = 2048


class SigningPolicy(NamedTuple):
    zone: str
    at: Span
    file: str
    # Empty if the server makes no keys.
    keys: Sequence[PolicyKey]
    # BIND's key-directory, which may be relative.
    folder: str = ""
    # Why dnsb cannot know the zone's keys, if it cannot.
    obstacle: str = ""
    # BIND's `file` statement.
    file_at: Span | None = None


def _key(job: str, algorithm: str, bits: str) -> PolicyKey:
    number = int(algorithm) if algorithm.isdecimal() else _ALGORITHMS.get(algorithm.lower(), 0)
    return PolicyKey(job, number, int(bits) if bits.isdecimal() else 2048)


def of_bind(user_config: UserConfig, parts: Fragments) -> Iterator[SigningPolicy]:
    def included(include: Statement) -> list[tuple[str, str]]:
        return [(path, user_config.text(path)) for path in user_config.find(include.value, include.path)]

    def read(*paths: str | None) -> list[Statement]:
        files = (bind_parser.read(path, user_config.text(path), included) for path in paths if path)
        return [statement for file in files for statement in file]

    top = read(user_config.main, *parts.top, EXTRA)
    options = [
        *read(*parts.settings),
        *(child for block in named(top, "options") for child in block.children),
    ]
    policies = {block.value: block for block in named(top, "dnssec-policy")}
    # A zone in several views has one DS.
    found: dict[str, list[SigningPolicy | None]] = {}
    for scope in (top, *(view.children for view in named(top, "view"))):
        for zone in named(scope, "zone"):
            if _value(zone.children, "type").lower() in _SERVED:
                settings = [*zone.children, *(() if scope is top else scope), *options]
                found.setdefault(dotted(zone.value), []).append(_bind_policy(zone, settings, policies))
    for copies in found.values():
        if first := next(filter(None, copies), None):
            is_alike = all(copy and (copy.keys, copy.folder) == (first.keys, first.folder) for copy in copies)
            yield first if is_alike else first._replace(obstacle="its views do not sign it alike")


def _value(settings: Sequence[Statement], name: str) -> str:
    return next((setting.value for setting in named(settings, name)), "")


def _bind_policy(
    zone: Statement, settings: Sequence[Statement], policies: dict[str, Statement]
) -> SigningPolicy | None:
    """`settings` are the zone's, then its view's, then the options."""
    policy = SigningPolicy(
        dotted(zone.value), zone, _value(zone.children, "file"), (), _value(settings, "key-directory")
    )
    policy = policy._replace(file_at=zone.child("file"))
    name = _value(settings, "dnssec-policy")
    if name in ("", "none", "insecure"):
        return policy if _value(settings, "auto-dnssec").lower() == "maintain" else None
    block = policies[name].child("keys") if name in policies else None
    if block is None:
        return policy._replace(keys=[PolicyKey("csk", 13)])
    keys = []
    for key in block.children:
        said = [word.lower() for word in key.words]
        if "key-store" in said:
            return policy._replace(obstacle="its keys are in a key store")
        algorithm, bits, *_ = (
            [*said[said.index("algorithm") + 1 :], "", ""] if "algorithm" in said else ["", ""]
        )
        keys.append(_key(key.name, algorithm, bits))
    return policy._replace(keys=keys)


def of_knot(user_config: UserConfig, parts: Fragments) -> Iterator[SigningPolicy]:
    conf = knot.read(user_config, parts)
    has_database = any(
        posixpath.basename(path) == "data.mdb" and "keys" in path for path in user_config.placed
    )
    for block in (block for block in conf.clauses if block.name == "zone" and block.all("domain")):
        if "".join(conf.values(block, "dnssec-signing")[-1:]).lower() not in _ON:
            continue
        policy = conf.item("policy", (conf.values(block, "dnssec-policy") or ["default"])[-1])
        said = {setting.name: setting.value.lower() for setting in policy.settings} if policy else {}
        store = conf.item("keystore", said.get("keystore", "default"))
        jobs = ["csk"] if said.get("single-type-signing") in _ON else ["ksk", "zsk"]
        keys = [
            _key(job, said.get("algorithm", "13"), said.get("zsk-size" if job == "zsk" else "ksk-size", ""))
            for job in jobs
        ]
        obstacle = ""
        if has_database or said.get("manual") in _ON or (store and "pkcs11" in words(store, "backend")):
            obstacle = "its keys are in Knot's own database"
        domain = block.all("domain")[0]
        file = "".join(conf.values(block, "file")[-1:])
        yield SigningPolicy(dotted(domain.value), domain, file, keys, obstacle=obstacle)
