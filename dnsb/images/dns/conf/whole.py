"""Puts a server's whole config together: the user's part, the lab's part, and the keys."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from dnsb.core.container import Origin
from dnsb.core.files import File, Tree
from dnsb.core.schema import Schema
from dnsb.images.base import Placed
from dnsb.images.dns import tls, tsig, updates
from dnsb.images.dns.conf import fragments, unheeded
from dnsb.images.dns.conf.dialect import Dialect
from dnsb.images.dns.conf.fit import Fit
from dnsb.images.dns.conf.own import EXTRA, Own
from dnsb.images.dns.conf.start import SCRIPT, Start
from dnsb.images.dns.view import ETC, HOME, SECRETS, WORK, View

APPLY = f"{HOME}/apply.sh"
# Of the files that are not config, such as zones, this many are traced to their source.
_MOST_TRACED = 200


class Server(Protocol):
    """The part of `DnsServer` that is used here."""

    name: str
    config: str
    hints_file: bool
    dialect: Dialect

    @property
    def options(self) -> Mapping[str, Schema]: ...
    @property
    def templates(self) -> Path: ...
    def template(self, name: str, /, **values: Any) -> str: ...
    def fit(self, view: View, own: Own, parts: fragments.Fragments, start: Start) -> Fit: ...
    def values(self, view: View, placed: Placed) -> dict[str, Any]: ...
    def more_files(self, values: Mapping[str, Any]) -> Mapping[str, str]: ...


class Whole(NamedTuple):
    """`files`, `amended` and `origins` are as in `ContainerSpec`. The zone files are not among them."""

    fit: Fit
    values: Mapping[str, Any]
    files: Tree
    amended: Mapping[str, File | None]
    origins: list[Origin]


def assemble(server: Server, own: Own, parts: fragments.Fragments, view: View) -> Whole:
    start, main = Start(own), f"{ETC}/{server.config}"
    view = view._replace(includes=parts.top, section_includes=parts.settings)
    if "updates" in server.options:
        view = updates.opened(view)
    fit = server.fit(view, own, parts, start)
    files = _keys(server, fit.view, own, start)
    if live := [zone for zone in fit.view.zones if zone.live]:
        start.require("updates")
        start.writable(f"{WORK}/zones")
        start.steps.update(live=live, local_key=server.name)
        files[APPLY] = File(server.template("common/apply.sh.j2").encode())
    values = {**fit.view._asdict(), "tls": tls, **fit.values, **server.values(fit.view, _edited(own))}
    generated = server.template(f"{server.config.rpartition('/')[2]}.j2", **values)
    # The lab's part ends the user's own file, so a `command` that names that file gets it too.
    texts = {own.main: f"{own.edited(own.main)}\n{generated}"} if own.main else {main: generated}
    holder = next(iter(texts))
    if holder != main:
        texts[main] = own.dialect.include.format(holder) or texts[holder]
        holder = holder if own.dialect.include else main
    more = {f"{ETC}/{path}": text for path, text in server.more_files(values).items()}
    if fit.view.hints and server.hints_file:
        more[f"{ETC}/root.hints"] = server.template("common/root.hints.j2", hints=fit.view.hints)
    for path, text in {main: texts[main], **more}.items():
        files[path] = File(text.encode(errors="surrogateescape"))
    unheeded.warn(own, view, main)
    amended = start.prepared(texts)
    if steps := start.values():
        files[SCRIPT] = File(server.template("common/start.sh.j2", **steps).encode())
    origins = list(filter(None, _origins(own, start, holder, texts[holder])))
    return Whole(fit, values, {**files, **start.files()}, amended, origins)


def _edited(own: Own) -> Placed:
    texts = {path: own.edited(path) for path in own.configs if path != EXTRA and own.has(path)}
    return own.placed | {path: File(text.encode(errors="surrogateescape")) for path, text in texts.items()}


def _keys(server: Server, view: View, own: Own, start: Start) -> Tree:
    """Hands the secret files to `start`, and returns the public ones."""
    if view.keys:
        secrets = tsig.secrets(view.keys, own.context)
        for name, secret in secrets.items():
            start.secret(f"{SECRETS}/tsig/{name}.key", tsig.key_file(name, secret), "tsig")
        if (server.templates / "keys.j2").exists():
            start.secret(f"{SECRETS}/tsig.conf", server.template("keys.j2", secrets=secrets), "tsig")
    if not view.protocols:
        return {}
    issued = own.context.shared(tls.issued)
    identity = issued.identities[view.service.name]
    start.secret(tls.KEY_FILE, identity.key, "tls")
    return {tls.CA_FILE: File(issued.ca.encode()), tls.CERTIFICATE_FILE: File(identity.certificate.encode())}


def _origins(own: Own, start: Start, holder: str, text: str) -> Iterator[Origin | None]:
    """`text` is that of the file `holder`, which has the lab's part."""
    lines = [line.strip() for line in text.split("\n")]
    others = [path for path in start.concerned() if path not in own.configs and path[-1] != "/"]
    for path in (*own.configs, *others[:_MOST_TRACED]):
        if path != EXTRA:
            shown = holder if path == own.main else path
            yield own.origin(path, start.moved.get(shown, shown))
    for path in (path for path in own.configs if path != own.main and own.text(path).strip()):
        part = [line.strip() for line in own.edited(path).rstrip().split("\n")]
        starts = (
            n for n in reversed(range(len(lines))) if lines[n] == part[0] and lines[n : n + len(part)] == part
        )
        if (first := next(starts, None)) is not None:
            yield own.origin(path, start.moved.get(holder, holder), first + 1)
