"""What the entries of `images:`, and each service's `image`, stand for."""

from __future__ import annotations

import os
import re
from typing import Any

from dnsb import images
from dnsb.core import limits, unsupported
from dnsb.core.inputs import is_shipped
from dnsb.core.merge import merge
from dnsb.core.model import Image, Mirror
from dnsb.core.problems import LabError, closest, error, position, suggest
from dnsb.core.schema import conform
from dnsb.core.values import Map, Text, listed
from dnsb.images.platforms import platform_of
from dnsb.images.platforms.debian import mirror_root
from dnsb.pipeline import packages
from dnsb.pipeline.job import Job
from dnsb.pipeline.lab_schema import IMAGE, MIRROR_ALIASES, NPM_MIRRORS

_REGISTRY = re.compile(
    r"(?P<name>([\w.-]+(:\d+)?/)?[a-z0-9]([a-z0-9._/-]*[a-z0-9])?)(:(?P<tag>\w[\w.-]*))?(@\w+:\w+)?", re.ASCII
)
# Registry images that look like a software's, but that dnsb cannot configure. They match with the tag.
_UNSUPPORTED = {
    "knot_resolver6": re.compile(r"\b(knot[_-]?resolver|kresd)(:(latest|v?6)\b.*)?$"),
    "technitium": re.compile(r"\btechnitium"),
}
_ENVIRONMENT = {"ca_bundle": "DNSB_CA_BUNDLE", "network": "DNSB_BUILD_NETWORK"}


def with_mirror(mirror: Mirror, config: Map | None) -> Mirror:
    if not config:
        return mirror
    given: dict[str, Any] = {
        MIRROR_ALIASES.get(key, str(key)): value
        for key, value in config.items()
        # DNSB's 'auto' picks a fast mirror, which Debian's and PyPI's own addresses do by themselves.
        if value and key not in NPM_MIRRORS and (value != "auto" or key in ("ca_bundle", "network"))
    }
    if apt := given.get("apt"):
        given["apt"] = Text.at(mirror_root(apt), position(apt))
    mirror = mirror._replace(**given)
    if not mirror.ca_bundle and re.match(r"https://[^/]*@", mirror.apt or ""):
        # A base image has no CA certificates, and to fetch them over HTTP would show the login to all.
        return mirror._replace(ca_bundle=_system_bundle(mirror.apt))
    return mirror


def _system_bundle(at: object) -> Text:
    import ssl

    if not (path := ssl.get_default_verify_paths().cafile):
        hint = "name a file of them in 'mirror.ca_bundle'"
        raise error("an HTTPS mirror with a login needs CA certificates, and none were found", at, hint)
    return Text.at(path, None)


def refuse_unsupported(name: Text) -> None:
    """For a registry image that dnsb is asked to configure."""
    for software, pattern in _UNSUPPORTED.items():
        if pattern.search(name):
            unsupported.refuse_software(software, name)


class ImageCatalog:
    def __init__(self, job: Job, doc: Map) -> None:
        self._job = job
        self._written: Map = doc.get("images") or Map()
        self._like_dnsb = "compat" in doc
        self._entries: dict[str, Map | None] = {}
        self._named: dict[tuple[str, object], Image] = {}
        mirror = Mirror()
        for key, variable in _ENVIRONMENT.items():
            if value := job.inputs.env(variable):
                mirror = with_mirror(mirror, Map({key: self._from_environment(key, variable, value)}))
        self._mirror = with_mirror(mirror, doc.get("mirror"))
        for name in self._written:
            self._entries[name] = None
            with job.problems.collect():
                self._entries[name] = self._flatten(name, [])

    def _from_environment(self, key: str, variable: str, value: str) -> Text:
        if key == "ca_bundle":
            value = os.path.abspath(value)
            if not os.path.isfile(value):
                raise error(f"{variable} names '{value}', which is not a file")
        return Text.at(value, None)

    def _flatten(self, name: str, chain: list[str]) -> Map:
        """The entry with its refs merged in, and `software` set."""
        key, entry = self._written.key(name), (self._written[name] or Map()).copy()
        if not conform(entry, IMAGE, f"images.{name}", self._job.problems, key):
            raise LabError([])
        if entry.get("software"):
            entry["software"] = images.canonical(entry["software"])
        if ref := entry.pop("ref", None):
            if ref in chain or len(chain) > limits.REF_DEPTH:
                raise error(f"image refs form a cycle: {' -> '.join([*chain, name, ref])}", ref)
            if ref in self._written and ref != name:
                parent = self._flatten(ref, [*chain, name])
            else:
                written = ref.partition(":")[0]
                software = images.canonical(ref.part(0, len(written)))
                if not images.known(software):
                    choices = [*images.names(), *(other for other in self._written if other != name)]
                    message = f"no software or image entry named '{software}'"
                    raise error(message, software, suggest(software, choices))
                parent = Map(
                    {
                        "software": software,
                        "version": ref.part(len(written) + 1, len(ref)) or None,
                    }
                )
            # A shipped entry's `ref` is only a default, which an entry that names its software replaces.
            if not (entry.get("software") and is_shipped(ref)):
                entry = merge(parent, entry)
        if not entry.get("software"):
            raise error(f"the image '{name}' needs 'ref' or 'software'", key, "for example 'ref: bind:9.18'")
        if not images.known(entry["software"]):
            images.software(entry["software"])
        version = entry.get("version")
        if version is not None and not re.fullmatch(r"[0-9][A-Za-z0-9.+~-]{0,39}", version):
            raise error(f"'{version}' is not a version", version, "leave it out to get the default")
        return entry

    def named(self, name: Text) -> Image:
        """What a service's `image` stands for."""
        # The same words in another file may be another folder.
        key = (str(name), name.pos and name.pos.source)
        if key not in self._named:
            self._named[key] = self._look_up(name)
        return self._named[key]

    def _look_up(self, name: Text) -> Image:
        if name in self._entries:
            if (entry := self._entries[name]) is None:
                raise LabError([])
            return self._made(name, entry)
        written, _, version = name.partition(":")
        software = images.alias(written)
        if re.fullmatch(r"\d[\w.]*", version) and images.takes_version(software):
            return self._made(
                name, Map({"software": software, "version": name.part(len(written) + 1, len(name))})
            )
        if name == written and images.known(software):
            return self._made(name, Map({"software": Text.at(software, name.pos)}))
        inputs = self._job.inputs
        path = inputs.find(name) if name else None
        spelled_as_path = name.startswith((".", "/", "~", "resource:", "file:/", "file:.")) or "://" in name
        if spelled_as_path or (
            path and (inputs.kind(path / "Dockerfile") == "file" or "Dockerfile" in path.name)
        ):
            path = inputs.locate(name)
            if inputs.kind(path) == "folder" and inputs.kind(path / "Dockerfile") != "file":
                raise error(f"the folder '{name}' has no Dockerfile", name)
            return Image(str(name), mirror=self._mirror, dockerfile=name)
        return self._from_registry(name)

    def _made(self, name: str, entry: Map) -> Image:
        software = images.software(entry["software"])
        source, sha256 = entry.get("source"), entry.get("sha256")
        if isinstance(source, Map):
            sha256 = source.get("sha256") or sha256
            if sha256 and not conform(sha256, IMAGE["properties"]["sha256"], "sha256", self._job.problems):
                raise LabError([])
            if not (source.get("url") or source.get("path")):
                raise error("'source' needs a 'url' or a 'path'", entry.key("source"))
            source = source.get("url") or source["path"]
        if source and re.match(r"https?://.*\s", source, re.DOTALL):
            raise error("a URL cannot hold spaces or line breaks", source)
        for key in ("pip", "gems"):
            if entry.get(key) and key not in software.installs:
                hint = "name Debian's packages under 'util'"
                raise error(f"an image of {software.name} cannot install '{key}'", entry.key(key), hint)
        image = Image(
            name=str(name),
            software=software.name,
            version=entry.get("version") or next(iter(software.releases), None),
            base=entry.get("from"),
            dependency=tuple(listed(entry.get("dependency"))),
            util=tuple(listed(entry.get("util"))),
            mirror=with_mirror(self._mirror, entry.get("mirror")),
            source=source,
            sha256=sha256,
            pip=tuple(listed(entry.get("pip"))),
            gems=tuple(listed(entry.get("gems"))),
        )
        # An error if no platform serves its base.
        platform_of(image)
        return packages.settled(image, self._like_dnsb, self._job.problems)

    def _from_registry(self, name: Text) -> Image:
        local = [*self._entries, *images.names()]
        parts = _REGISTRY.fullmatch(name)
        if parts is None:
            message = f"'{name}' is not an entry of 'images', a known server or tool, a folder or an image"
            raise error(message, name, suggest(name, local))
        ends = {
            software.name: match.end()
            for software in images.working().values()
            if software.registry_pattern and (match := re.search(software.registry_pattern, parts["name"]))
        }
        if ends and not any(pattern.search(name) for pattern in _UNSUPPORTED.values()):
            # The match that goes furthest counts: `knot-resolver` is no `knot`.
            return Image(str(name), max(ends, key=ends.__getitem__), parts["tag"], registry=str(name))
        if re.fullmatch(r"[\w-]+", name) and (meant := closest(name, local, 0.8)):
            self._job.problems.warn(
                f"'{name}' is taken for a registry's image", name, f"did you mean '{meant}'?"
            )
        return Image(str(name), version=parts["tag"], registry=str(name))
