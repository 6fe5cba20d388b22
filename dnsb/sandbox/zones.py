"""What scripts have for DNS: zones as objects, `zone_from_file`, and dnspython's files by way of `fs`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from dnsb.sandbox.files import FS, OpenFile


class ZoneName(str):
    """A zone's name. As text it has its final dot, but for one that `spelled` gave."""

    def __new__(cls, name: str) -> ZoneName:
        # The label of the root zone. A zone that is called `root` has its final dot.
        return super().__new__(cls, "." if str(name) == "root" else f"{name.rstrip('.')}.")

    def __eq__(self, other: object) -> bool:
        if self.endswith(".") and isinstance(other, str):
            return self.fqdn == ZoneName(other).fqdn
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __truediv__(self, labels: str) -> ZoneName:
        return ZoneName(f"{labels.rstrip('.')}.{self.fqdn}")

    def join(self, labels: Any) -> str:
        return self / labels if isinstance(labels, str) else super().join(labels)

    @property
    def fqdn(self) -> str:
        return f"{self.rstrip('.')}."

    FQDN = fqdn

    @property
    def is_root(self) -> bool:
        return self.fqdn == "."

    @property
    def parts(self) -> tuple[str, ...]:
        return () if self.is_root else tuple(self.fqdn[:-1].split("."))

    @property
    def name(self) -> str:
        return self.partition(".")[0]

    @property
    def label(self) -> str:
        # The zone `root` must not take the root zone's files.
        return {".": "root", "root.": "root+"}.get(self.fqdn, self.fqdn[:-1])

    @property
    def filename(self) -> str:
        return f"db.{self.label}"

    @property
    def parent(self) -> ZoneName | None:
        return None if self.is_root else ZoneName(self.fqdn.partition(".")[2])

    def is_subdomain_of(self, other: str) -> bool:
        return self.parent is not None and (self.parent == other or self.parent.is_subdomain_of(other))

    def is_parent_of(self, other: str) -> bool:
        return ZoneName(other).is_subdomain_of(self.fqdn)


def spelled(name: str) -> ZoneName:
    return str.__new__(ZoneName, name)


def zone_adder(scope: dict[str, Any]) -> Callable[..., str]:
    """`zone_from_file`, for the script that has these variables."""

    def zone_from_file(file_path: str, zone_name: str | None = None, *, zone: str | None = None) -> str:
        if scope.get("service_name") is None:
            raise ValueError("zone_from_file is for a service's script; or add the rule 'ZONE file PATH'")
        if str(file_path).startswith("temp:"):
            raise ValueError("zone_from_file takes a file of the lab; add other records as 'master' rules")
        origin = re.search(r"(?im)^\$ORIGIN[ \t]+([^\s;]+)", FS.read_bytes(file_path).decode("latin-1"))
        name = zone_name or zone or (origin and origin[1])
        if not name:
            raise ValueError(f"'{file_path}' has no $ORIGIN, so zone_from_file needs the zone's name too")
        config = scope["config"]
        rules = [*(config.get("behavior") or "").splitlines(), f'{name} file "{file_path}"']
        behavior = config["behavior"] = "\n".join(rules)
        return behavior

    return zone_from_file


def from_text(text: str, origin: Any = None, rdclass: Any = 1, relativize: bool = True, **more: Any) -> Any:
    """dnspython would open the file of an $INCLUDE itself."""
    import dns.zone

    more.update(allow_include=False, allow_directives=("$ORIGIN", "$TTL", "$GENERATE"))
    return dns.zone.from_text(text, origin, rdclass, relativize, **more)


def from_file(f: Any, *args: Any, **more: Any) -> Any:
    text = f.read() if isinstance(f, OpenFile) else FS.read_text(f)
    more.setdefault("filename", str(f.name if isinstance(f, OpenFile) else f))
    return from_text(text.decode() if isinstance(text, bytes) else text, *args, **more)


def to_file(zone: Any, f: Any, *args: Any, **more: Any) -> None:
    text = zone.to_text(*args, **more)
    if isinstance(f, OpenFile):
        FS.append_text(f.name, text)
    else:
        FS.write_text(f, text)
