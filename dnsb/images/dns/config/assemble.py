"""Puts a server's whole config together: the user's part, the lab's part, and the keys."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from dnsb.core.container import Origin
from dnsb.core.files import File, Tree
from dnsb.core.problems import error
from dnsb.core.schema import Schema
from dnsb.core.values import listed
from dnsb.images.base import Placed
from dnsb.images.dns.config import fragments, self_signed, tls, tsig, updates
from dnsb.images.dns.config.additions import additions
from dnsb.images.dns.config.dialect import Dialect
from dnsb.images.dns.config.merge import MergedConfig
from dnsb.images.dns.config.start_script import SCRIPT, StartScript
from dnsb.images.dns.config.user_config import EXTRA, UserConfig, within
from dnsb.images.dns.config.view import ETC, HOME, SECRETS, ServerView
from dnsb.images.dns.options import dns_options

# Of the files that are not config, such as zones, this many are traced to their source.
_MOST_TRACED = 200


_COPY = "give it under 'volumes', with a relative source"


class Configurable(Protocol):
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
    def fit(
        self, view: ServerView, user_config: UserConfig, parts: fragments.Fragments, start: StartScript
    ) -> MergedConfig: ...
    def values(self, view: ServerView, placed: Placed) -> dict[str, Any]: ...
    def more_files(self, values: Mapping[str, Any]) -> Mapping[str, str]: ...


class AssembledConfig(NamedTuple):
    """`files`, `amended` and `origins` are as in `ContainerSpec`. The zone files are not among them."""

    fit: MergedConfig
    values: Mapping[str, Any]
    files: Tree
    amended: Mapping[str, File | None]
    origins: list[Origin]


def assemble(
    server: Configurable, user_config: UserConfig, parts: fragments.Fragments, view: ServerView
) -> AssembledConfig:
    start, main = StartScript(user_config), f"{ETC}/{server.config}"
    view = view._replace(includes=parts.top, section_includes=parts.settings)
    if dns_options(view.service).updates is not None:
        view = updates.opened(view)
    fit = server.fit(view, user_config, parts, start)
    self_signed.give_keys(user_config, fit.values, start)
    files = _keys(server, fit.view, user_config, start)
    if live := [*_live_zones(server, fit.view, user_config), *start.live]:
        start.require("updates")
        start.writable(updates.COPIES)
        start.steps.update(live=live, local_key=server.name, resume=updates.RESUME, unsign=updates.UNSIGN)
        files |= updates.scripts(
            server.template, server.name, server.dialect.user, signed=any(zone.signed for zone in live)
        )
    values = {**fit.view._asdict(), "tls": tls, **fit.values, **server.values(fit.view, _edited(user_config))}
    generated = server.template(f"{server.config.rpartition('/')[2]}.j2", **values)
    # The lab's part ends the user's own file, so a `command` that names that file gets it too.
    texts = (
        {user_config.main: f"{user_config.edited(user_config.main)}\n{generated}"}
        if user_config.main
        else {main: generated}
    )
    config_path = next(iter(texts))
    if config_path != main:
        texts[main] = user_config.dialect.include.format(config_path) or texts[config_path]
        config_path = config_path if user_config.dialect.include else main
    more = {f"{ETC}/{path}": text for path, text in server.more_files(values).items()}
    if user_config.main:
        # These go into the user's own blocks.
        inserted = [text for path, text in more.items() if within(path, [HOME])]
        for text in (generated.replace(str(fit.view.extra_conf), ""), *inserted):
            user_config.note_all(additions(text))
    if fit.view.hints and server.hints_file:
        more[f"{ETC}/root.hints"] = server.template("common/root.hints.j2", hints=fit.view.hints)
    for path, text in {main: texts[main], **more}.items():
        files[path] = File(text.encode(errors="surrogateescape"))
    if user_config.placed or user_config.service.compose.command:
        conflict_warnings(user_config, view, main)
    amended = start.prepared(texts) if user_config.placed else {}
    if steps := start.values():
        files[SCRIPT] = File(server.template("common/start.sh.j2", **steps).encode())
    has_text = user_config.placed or view.extra_conf
    origins = (
        list(filter(None, _origins(user_config, start, config_path, texts[config_path]))) if has_text else []
    )
    return AssembledConfig(fit, values, {**files, **start.files()}, amended, origins)


def _live_zones(
    server: Configurable, view: ServerView, user_config: UserConfig
) -> Iterator[updates.LiveZone]:
    for zone in (zone for zone in view.zones if zone.live):
        if zone.file not in user_config.placed:
            yield updates.LiveZone(zone.name, zone.file, zone.live)
        elif server.name == "bind":
            yield updates.compiled(zone.name, zone.file, zone.live)
        else:
            message = (
                f"'{zone.name}' takes updates, so a file of yours cannot take the place of its zone file"
            )
            raise error(message, user_config.pos(zone.file), f"name it in a rule: '{zone.name} file PATH'")


def _edited(user_config: UserConfig) -> Placed:
    texts = {
        path: user_config.edited(path)
        for path in user_config.configs
        if path != EXTRA and user_config.has(path)
    }
    return user_config.placed | {
        path: File(text.encode(errors="surrogateescape")) for path, text in texts.items()
    }


def _keys(server: Configurable, view: ServerView, user_config: UserConfig, start: StartScript) -> Tree:
    """Hands the secret files to `start`, and returns the public ones."""
    if view.keys:
        secrets = tsig.secrets(view.keys, user_config.context)
        for name, secret in secrets.items():
            start.secret(f"{SECRETS}/tsig/{name}.key", tsig.key_file(name, secret), "tsig")
        if (server.templates / "keys.j2").exists():
            start.secret(f"{SECRETS}/tsig.conf", server.template("keys.j2", secrets=secrets), "tsig")
    if not view.protocols:
        return {}
    issued = user_config.context.shared(tls.issued)
    identity = issued.identities[view.service.name]
    start.secret(tls.KEY_FILE, identity.key, "tls")
    return {tls.CA_FILE: File(issued.ca.encode()), tls.CERTIFICATE_FILE: File(identity.certificate.encode())}


def _origins(
    user_config: UserConfig, start: StartScript, config_path: str, text: str
) -> Iterator[Origin | None]:
    """`text` is that of the file `config_path`, which has the lab's part."""
    lines = [line.strip() for line in text.split("\n")]
    others = [path for path in start.concerned() if path not in user_config.configs and path[-1] != "/"]
    for path in (*user_config.configs, *others[:_MOST_TRACED]):
        if path != EXTRA:
            shown = config_path if path == user_config.main else path
            yield user_config.origin(path, start.moved.get(shown, shown))
    for path in (
        path for path in user_config.configs if path != user_config.main and user_config.text(path).strip()
    ):
        part = [line.strip() for line in user_config.edited(path).rstrip().split("\n")]
        starts = (
            n for n in reversed(range(len(lines))) if lines[n] == part[0] and lines[n : n + len(part)] == part
        )
        if (first := next(starts, None)) is not None:
            yield user_config.origin(path, start.moved.get(config_path, config_path), first + 1)


def conflict_warnings(user_config: UserConfig, view: ServerView, main: str) -> None:
    """`main` is the file that dnsb starts the server with."""
    problems, command = user_config.context.problems, user_config.service.compose.command
    has_more = any((dns_options(user_config.service).behavior, view.extra_conf, view.keys, view.protocols))
    if main in user_config.passed and (has_more or view.includes or view.section_includes):
        message = f"'{main}' is mounted without being copied, so dnsb cannot add the lab's rules and settings"
        problems.warn(message, user_config.pos(main), _COPY)
    words = " ".join(listed(command)).split()
    if not words:
        for path in user_config.dialect.mains:
            if (
                within(path, user_config.passed)
                and path not in user_config.configs
                and user_config.on_host(path)
            ):
                message = f"'{path}' is mounted without being copied, so the server does not use it"
                problems.warn(message, user_config.pos(path), _COPY)
    elif has_more and posixpath.basename(words[0]) == user_config.dialect.program:
        paths = tuple(filter(None, (main, posixpath.dirname(main), user_config.main)))
        is_default = user_config.main in user_config.dialect.mains[:1]
        if not is_default and not any(word.rstrip("/").endswith(paths) for word in words):
            message = f"this command does not name {main}, which has the lab's rules"
            problems.warn(message, command, "name that file, or remove 'command'")
