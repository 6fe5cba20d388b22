"""Fits the user's Knot config to the lab: its addresses and its paths."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from dnsb.core.problems import error
from dnsb.images.dns.config import declared, knot_parser, listening
from dnsb.images.dns.config.bind_parser import Unreadable
from dnsb.images.dns.config.fragments import Fragments
from dnsb.images.dns.config.knot_parser import KnotConf
from dnsb.images.dns.config.merge import MergedConfig
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.unbound_parser import Setting
from dnsb.images.dns.config.user_config import EXTRA, UserConfig, within
from dnsb.images.dns.config.view import ETC, ServerView

_PORTS = {"listen": "53", "listen-tls": "853/tls", "listen-quic": "853/quic"}
_DATABASES = ("journal-db", "kasp-db", "timer-db", "catalog-db")
_READ_ONLY = "the copy of your folder is read-only"


def fit(view: ServerView, user_config: UserConfig, parts: Fragments, start: StartScript) -> MergedConfig:
    conf = read(user_config, parts)
    for setting in conf.sources():
        _rewrite(user_config, setting, declared.own_sources(user_config, setting), declared.NO_SUCH_ADDRESS)
    for setting in conf.all("server", "user"):
        user_config.replace(setting, why="it runs as root, which can read the lab's keys")
    values = {
        "listen": _listening(user_config, conf),
        "has_rundir": bool(conf.all("server", "rundir")),
        "has_template": bool(user_config.main or conf.item("template", "default")),
        "has_log": any(setting.value == "stderr" for setting in conf.all("log", "target")),
        "moves_storage": _paths(user_config, conf, start),
    }
    merged = declared.merged(user_config, view, conf.zones(), start)
    is_moved = values["has_rundir"] or conf.all("control", "listen")
    return merged._replace(values={**merged.values, **values}, controlled=merged.controlled and not is_moved)


def read(user_config: UserConfig, parts: Fragments) -> KnotConf:
    def included(include: Setting) -> list[tuple[str, str]]:
        paths = filter(user_config.has, user_config.find(include.value, include.path))
        return [(path, user_config.text(path)) for path in paths]

    paths = filter(None, (user_config.main, *parts.settings, *parts.top, EXTRA))
    try:
        return KnotConf(
            [block for path in paths for block in knot_parser.read(path, user_config.text(path), included)]
        )
    except Unreadable as failure:
        raise error(failure.message, user_config.pos(failure.path, failure.offset)) from None


def _rewrite(user_config: UserConfig, setting: Setting, words: Sequence[str], why: str) -> None:
    if tuple(words) != setting.words:
        user_config.replace(setting, f"{setting.name}: [{', '.join(words)}]" if words else "", why=why)


def _listening(user_config: UserConfig, conf: KnotConf) -> list[str]:
    """The places to add."""
    taken: dict[str, set[str]] = {name: set() for name in _PORTS}
    for setting in conf.all("server", *_PORTS):
        port = _PORTS[setting.name]
        places = declared.own_places(user_config, setting, setting.words, port, taken[setting.name])
        _rewrite(user_config, setting, places, declared.NO_SUCH_ADDRESS)
    for setting in (*conf.all("server", "listen-xdp"), *conf.all("xdp", "listen")):
        user_config.replace(setting, why="the container does not have this interface")
    # Knot listens nowhere unless it is told to.
    if taken["listen"] or (user_config.main and listening.is_as_written(user_config.service)):
        return declared.places_to_add(user_config, taken["listen"], next(iter(conf.listening()), None))
    return ["0.0.0.0@53", *["::@53"] * user_config.service.has_ipv6]


def _paths(user_config: UserConfig, conf: KnotConf, start: StartScript) -> bool:
    """Makes the folders that Knot writes in, or moves them. Returns whether the default storage must move."""
    closed = [ETC, *(path for path in user_config.mounted if not start.is_shared(path))]
    folders = [*conf.all("server", "rundir"), *conf.all("database", "storage", *_DATABASES)]
    files = [*conf.all("server", "pidfile"), *conf.all("control", "listen"), *conf.all("log", "target")]
    for setting in (*folders, *files):
        if not setting.value.startswith("/"):
            continue
        folder = setting.value if setting in folders else posixpath.dirname(setting.value)
        if within(folder, closed):
            dash = "- " * (setting.name == "target")
            user_config.replace(setting, f'{dash}{setting.name}: "/tmp{setting.value}"', why=_READ_ONLY)
            folder = f"/tmp{folder}"
        start.writable(folder)
    return not conf.all("database", "storage") and within(knot_parser.STORAGE, closed)
