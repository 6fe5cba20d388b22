"""Fits the user's NSD config to the lab: its addresses and its paths."""

from __future__ import annotations

from dnsb.core.files import File
from dnsb.core.problems import error
from dnsb.images.dns.config import declared, listening, nsd_parser
from dnsb.images.dns.config.bind_parser import Unreadable
from dnsb.images.dns.config.fragments import Fragments
from dnsb.images.dns.config.merge import MergedConfig
from dnsb.images.dns.config.nsd_parser import NsdConf
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.unbound_parser import Setting
from dnsb.images.dns.config.user_config import EXTRA, UserConfig, within
from dnsb.images.dns.config.view import WORK, ServerView

_LEFT_OUT = {
    "chroot": "the lab's own files lie outside it",
    "logfile": "dnsb reads the container's log",
    "log-only-syslog": "dnsb reads the container's log",
}


def fit(view: ServerView, user_config: UserConfig, parts: Fragments, start: StartScript) -> MergedConfig:
    conf = _read(user_config, parts)
    _fit_sources(user_config, conf)
    listen = _listening(user_config, conf, view)
    for setting in conf.all("server", *_LEFT_OUT):
        user_config.replace(setting, why=_LEFT_OUT[setting.name])
    for setting in conf.all("remote-control", "control-interface") if user_config.main else ():
        user_config.replace(setting, why="a socket in the container takes its place")
    if not within(conf.directory, user_config.mounted):
        start.writable(conf.directory)
    zone_list = user_config.text(conf.zone_list) if user_config.main else ""
    if zone_list:
        # NSD opens it for writing.
        start.seed(f"{WORK}/zone.list", File(zone_list.encode(errors="surrogateescape")))
    merged = declared.merged(user_config, view, conf.zones(zone_list), start)
    values = {"listen": listen, "zone_list": f"{WORK if zone_list else '/tmp'}/zone.list"}
    return merged._replace(values={**merged.values, **values})


def _read(user_config: UserConfig, parts: Fragments) -> NsdConf:
    def included(include: Setting) -> list[tuple[str, str]] | None:
        paths = user_config.find(include.value, include.path)
        if not paths or not all(map(user_config.has, paths)):
            return None
        if not include.value.startswith("/"):
            text = " ".join(f'include: "{path}"' for path in paths)
            user_config.replace(include, text, why="the server starts in another folder")
        return [(path, user_config.text(path)) for path in paths]

    paths = filter(None, (user_config.main, *parts.settings, *parts.top, EXTRA))
    try:
        clauses = [
            block for path in paths for block in nsd_parser.read(path, user_config.text(path), included)
        ]
    except Unreadable as failure:
        raise error(failure.message, user_config.pos(failure.path, failure.offset)) from None
    return NsdConf(clauses) if user_config.main else NsdConf(clauses, "/tmp")


def _fit_sources(user_config: UserConfig, conf: NsdConf) -> None:
    for setting in conf.sources():
        if not declared.own_sources(user_config, setting):
            user_config.replace(setting, why=declared.NO_SUCH_ADDRESS)


def _listening(user_config: UserConfig, conf: NsdConf, view: ServerView) -> list[str]:
    """The places to add. With none at all, NSD listens on every address."""
    port, taken = conf.last("port") or "53", set[str]()
    for setting in conf.listening():
        address, at, own_port = setting.value.partition("@")
        words = [f"{one}{at}{own_port}" for one in listening.spread(user_config, address, setting)]
        places = declared.own_places(user_config, setting, words, port, taken)
        if places != [setting.value]:
            text = " ".join(f"{setting.name}: {place}" for place in places)
            why = listening.SEVERAL if len(words) > 1 else declared.NO_SUCH_ADDRESS
            user_config.replace(setting, text, why=why)
    if taken:
        return declared.places_to_add(user_config, taken, conf.listening()[0])
    if port != "53" and listening.is_as_written(user_config.service):
        added = declared.places_to_add(user_config, taken, conf.all("server", "port")[-1])
        return [*(f"{address}@{port}" for address in view.everywhere), *added]
    if port == "53" and not view.protocols and "0.0.0.0" in view.everywhere:
        return []
    return [f"{address}@{number}" for address in view.everywhere for number in dict.fromkeys((port, "53"))]
