"""Fits the lab's rules to the user's BIND config."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

from dnsb.core.problems import error
from dnsb.core.values import flag
from dnsb.images.dns.config import addresses, bind_listening, bind_parser, bind_zones, retired_options
from dnsb.images.dns.config.bind_parser import Statement
from dnsb.images.dns.config.fragments import Fragments
from dnsb.images.dns.config.merge import (
    FULL_PATH,
    OWN_ROOT,
    REAL_ROOT_KEY,
    MergedConfig,
    zone_key,
)
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.user_config import EXTRA, UserConfig, within
from dnsb.images.dns.config.view import ETC, HOME, WORK, ServerView
from dnsb.images.dns.options import dns_options

MAIN = f"{ETC}/named.conf"
# Options that may be given several times.
_REPEATED = {"listen-on", "listen-on-v6", "check-names", "disable-algorithms", "disable-empty-zone", "dns64"}
_ANCHORS = ("trust-anchors", "trusted-keys", "managed-keys")
_WRITTEN_FOLDERS = ("key-directory", "managed-keys-directory", "new-zones-directory")
_WRITTEN_FILES = (
    *("pid-file", "dump-file", "statistics-file", "memstatistics-file", "secroots-file", "recursing-file"),
    *("session-keyfile", "lock-file", "journal"),
)
# DNSB's configs count on these.
_USUAL_FOLDERS = ("/run/named", "/usr/local/var/bind", "/usr/local/var/run/named")


class BindConfig:
    """All that the user gave, read as one config."""

    def __init__(self, user_config: UserConfig, fragments: Fragments, start: StartScript) -> None:
        self._user_config, self._fragments, self._start = user_config, fragments, start
        # Includes that dnsb cannot read.
        self._unread: list[Statement] = []
        self._keys: list[str] = []
        for path in (path for path in (*fragments.top, *fragments.settings) if not user_config.has(path)):
            if any(bind_parser.named(bind_parser.statements(user_config.peek(path)), "options")):
                message = f"'{path}' has an 'options' block, and is mounted without being copied"
                raise error(message, user_config.pos(path), "give it under 'volumes', with a relative source")
        self._by_file = {path: self._read(path) for path in (user_config.main, *fragments.top, EXTRA) if path}
        self._top = [statement for statements in self._by_file.values() for statement in statements]
        self._block = next(bind_parser.named(self._top, "options"), None)
        self._added = [statement for path in fragments.settings for statement in self._read(path)]
        self._logged = [statement for path in fragments.merged["logging"] for statement in self._read(path)]
        # A fragment's option replaces the main config's.
        replaced = {statement.name for statement in self._added} - _REPEATED
        kept = [
            statement
            for statement in (self._block.children if self._block else ())
            if statement.name not in replaced
        ]
        for statement in bind_parser.named(self._block.children if self._block else (), *replaced):
            user_config.replace(statement, why="a fragment gives this option too")
        self._options = [*kept, *self._added]
        self._views = [
            statement
            for statement in bind_parser.named(self._top, "view")
            if bind_zones.is_internet(statement)
        ]
        self._settings = [*self._options, *(child for view in self._views for child in view.children)]
        self._all = list(bind_parser.walk([*self._top, *self._added, *self._logged]))
        # Without options, a file that is not at dnsb's own path is only a list of zones.
        self._is_base = bool(user_config.main and (self._block or user_config.main == MAIN))

    def _read(self, path: str) -> tuple[Statement, ...]:
        try:
            return bind_parser.read(path, self._user_config.text(path), self._open)
        except bind_parser.Unreadable as failure:
            raise error(failure.message, self._user_config.pos(failure.path, failure.offset)) from None

    def _open(self, include: Statement) -> list[tuple[str, str]] | None:
        user_config = self._user_config
        paths = user_config.find(include.value, include.path)
        if not paths or not all(map(user_config.has, paths)):
            if include.value.endswith("rndc.key") and not paths:
                self._make_key(self._absolute(include.value))
                user_config.note(f"the file {include.value}", include, why="each server makes its own")
            elif within(include.value, user_config.passed):
                self._unread.append(include)
            return None
        if not include.value.startswith("/"):
            user_config.replace(include, " ".join(f'include "{path}";' for path in paths), why=FULL_PATH)
        return [(path, user_config.text(path)) for path in paths]

    def _make_key(self, path: str) -> None:
        self._start.writable(posixpath.dirname(path))
        self._start.steps["rndc_keys"] = self._keys = sorted({*self._keys, path})

    def _absolute(self, path: str) -> str:
        return posixpath.join(self._directory(), path)

    def _directory(self) -> str:
        usual = posixpath.dirname(self._user_config.main) if self._user_config.main else "/tmp"
        return next(iter(self._user_config.directories()), usual)

    def fit(self, view: ServerView) -> MergedConfig:
        user_config, given = self._user_config, {statement.name for statement in self._options}
        addresses.omit_binds_copies(user_config, self._all, self._start)
        if flag(dns_options(user_config.service).lab_access):
            addresses.let_lab_into_bind(user_config, self._options)
        recursion = [
            statement.value.lower() in ("yes", "true", "1")
            for statement in bind_parser.named(self._settings, "recursion")
        ]
        recurses = any(recursion) or ("recursion" not in given and (self._is_base or view.recursive))
        if view.recursive and not recurses:
            off = next(bind_parser.named(self._settings, "recursion"))
            user_config.warn(
                f"this turns recursion off, so '{user_config.service.name}' cannot act as a resolver", off
            )
        bind_listening.fit_sources(user_config, self._all)
        retired_options.leave_out(user_config, [*self._top, *self._added])
        view = self._forwarding(self._validation(view))
        placed = bind_zones.place(
            user_config, view, self._top, self._views, self._options, self._start, self._directory()
        )
        values: dict[str, Any] = {
            "base": self._is_base,
            "given": given,
            # The user's zones are checked as strictly as in production, so only the lab's are exempt.
            "strict": self._is_base
            or bool(self._unread)
            or any(zone.kind == "primary" for zone in placed.zones),
            "has_options": bool(self._block or (user_config.main and self._unread)),
            "has_block": bool(self._block),
            "directory": self._paths(),
            "listen": bind_listening.added(user_config, view, self._options, self._top),
            "private_acl": self._lacks_acl("internal-network") and (view.like_dnsb or not self._is_base),
            "scopes": placed.scopes,
            "validation": self._mode,
            "in_views": self._zone_lists(view),
            **self._logging(),
            **self._control(placed.view),
        }
        if self._block:
            self._include(self._block, f"{HOME}/options.conf")
        elif values["has_options"]:
            message = "dnsb cannot read this uncopied file, so it sets none of BIND's options"
            user_config.warn(message, self._unread[0], "give the volume a relative source")
        for key in bind_parser.named(self._top, "key"):
            if key.value.rstrip(".") in view.keys:
                hint = "give 'tsig' another name, or remove this key: dnsb declares its own"
                raise error(
                    f"the lab has a key '{key.value}' too", user_config.pos(key.path, key.start), hint
                )
        limits = bind_parser.named(self._all, "allow-query", "allow-query-on", "blackhole")
        answers = not self._views and all(map(self._lets_in_loopback, limits)) and not self._unread
        view = placed.view._replace(extra_conf=user_config.edited(EXTRA))
        controlled = not (self._start.obstacle and any(bind_parser.named(self._top, "controls")))
        checks = [
            f"{' '.join(option.words)};" for option in self._options if option.name.startswith("check-")
        ]
        views = [statement.value for statement in self._views]
        return MergedConfig(
            view,
            values,
            placed.declared,
            controlled,
            answers,
            recurses,
            placed.zones,
            views,
            bool(self._unread),
            checks,
        )

    def _lets_in_loopback(self, limit: Statement) -> bool:
        """Whether the first element of its list surely does."""
        acls = {acl.value: acl for acl in bind_parser.named(self._top, "acl")}
        first = next(_networks(limit.children), "none")
        while first in acls:
            first = next(_networks(acls.pop(first).children), "none")
        if limit.name == "blackhole":
            return first == "none"
        return first in ("any", "localhost", "localnets", "127.0.0.1", "127.0.0.0/8", "internal-network")

    def _include(self, block: Statement, path: str) -> None:
        if block.inside is None:
            raise error(
                f"'{block.name}' needs a block in braces", self._user_config.pos(block.path, block.start)
            )
        self._user_config.insert(block.path, block.inside, f'include "{path}";', why="it has the lab's part")

    def _zone_lists(self, view: ServerView) -> list[str]:
        """The fragments that have only zones. Where there are views, no zone may stand outside them."""
        lists = (path for path in view.includes if self._by_file[path] and self._views)
        return [path for path in lists if all(statement.name == "zone" for statement in self._by_file[path])]

    def _lacks_acl(self, name: str) -> bool:
        is_used = any(statement.name.lstrip("!") == name for statement in self._all)
        return is_used and all(acl.value != name for acl in bind_parser.named(self._top, "acl"))

    def _validation(self, view: ServerView) -> ServerView:
        """The real root's key would make all of a lab's own DNS bogus."""
        user_config, trusted = self._user_config, set()
        for anchor in (
            child for block in bind_parser.named(self._all, *_ANCHORS) for child in block.children
        ):
            if view.hints and REAL_ROOT_KEY.search(" ".join(anchor.words)):
                user_config.replace(anchor, why=OWN_ROOT)
            else:
                trusted.add(zone_key(anchor.name))
        mode = "yes" if view.anchors or trusted else "no"
        has_own_file = any(
            user_config.find(statement.value, statement.path)
            for statement in bind_parser.named(self._options, "bindkeys-file")
        )
        for setting in bind_parser.named(self._settings, "dnssec-validation"):
            if setting.value.lower() == "auto" and (view.hints or view.anchors) and not has_own_file:
                user_config.replace(setting, f"dnssec-validation {mode};", why=OWN_ROOT)
        self._mode = mode if view.hints or view.anchors or trusted or not self._is_base else ""
        return view._replace(
            anchors=[anchor for anchor in view.anchors if zone_key(anchor.zone) not in trusted]
        )

    def _forwarding(self, view: ServerView) -> ServerView:
        if any(zone.name == "." for zone in view.forwards):
            for setting in bind_parser.named(self._settings, "forward", "forwarders"):
                self._user_config.replace(setting, why="the rule '. forward' takes its place")
        elif view.hinted:
            for setting in bind_parser.named(self._settings, "forward"):
                if setting.value.lower() == "only":
                    message = "with 'forward only' the server never follows the lab's 'hint' rule"
                    self._user_config.warn(
                        message, setting, "a rule '. forward SERVICE' replaces these forwarders"
                    )
        return view

    def _paths(self) -> str:
        """Makes what the config writes to. Returns the working directory to set, if the config has none."""
        user_config, start, directory = self._user_config, self._start, self._directory()
        given = next(bind_parser.named(self._options, "directory"), None)
        if not (given or self._is_base):
            directory = "/tmp"
        if given or self._is_base:
            for folder in _USUAL_FOLDERS:
                start.writable(folder)
        for setting in bind_parser.named(self._all, *_WRITTEN_FOLDERS):
            start.writable(posixpath.join(directory, setting.value))
        channels = (
            child
            for statement in bind_parser.named(self._all, "channel")
            for child in bind_parser.named(statement.children, "file")
        )
        for setting in (
            *bind_parser.named(self._all, *_WRITTEN_FILES),
            *channels,
            *bind_zones.written(self._all),
        ):
            if setting.value != "none":
                start.writable(posixpath.dirname(posixpath.join(directory, setting.value)))
        if directory != "/tmp" and not start.obstacle and not start.can_write(directory):
            start.steps["mirrored"] = (directory, f"{WORK}/directory")
            directory = f"{WORK}/directory"
            if given:
                user_config.replace(
                    given,
                    f'directory "{directory}";',
                    why="named must write there, and your folder is read-only",
                )
        start.writable(directory)
        return directory

    def _logging(self) -> dict[str, Any]:
        """`named -g` ignores the config's logging, and without it named's own messages go to syslog."""
        block, parts = next(bind_parser.named(self._top, "logging"), None), self._fragments.merged["logging"]
        if block:
            for path in parts:
                self._include(block, path)
        service = self._user_config.service
        if first := next(iter([*filter(None, [block]), *self._logged]), None):
            if service.image.generated and not self._start.obstacle:
                self._start.steps["syslog"] = MAIN
            elif service.compose.command is None:
                hint = "it works on dnsb's own image, with no 'entrypoint', 'user' or 'read_only'"
                self._user_config.warn(
                    "this logging has no effect, and all goes to the container's log", first, hint
                )
        return {"logging": [] if block else parts, "own_log": "syslog" in self._start.steps}

    def _control(self, view: ServerView) -> dict[str, Any]:
        """dnsb gets a channel of its own where the user's config or key may close the usual one."""
        user_config, start = self._user_config, self._start
        has_controls = any(bind_parser.named(self._top, "controls"))
        hides_key = any(
            path in user_config.placed for path in ("/etc/bind/", "/etc/bind/rndc.key", "/etc/bind/rndc.conf")
        )
        is_needed = (has_controls or hides_key) and not start.obstacle
        if is_needed or any(zone.live for zone in view.zones):
            start.steps["local_key"] = "bind"
        return {
            "control": {"usual": not has_controls} if is_needed else None,
            "local_key": "local_key" in start.steps,
        }


def _networks(elements: Sequence[Statement]) -> Iterator[str]:
    return (element.name for element in bind_parser.walk(elements) if element.words)


def without_user_config(view: ServerView, start: StartScript) -> MergedConfig:
    """What `BindConfig` gives where the user gave nothing, at a tenth of the cost. Most servers are such."""
    if any(zone.live for zone in view.zones):
        start.steps["local_key"] = "bind"
    start.writable("/tmp")
    values: dict[str, Any] = {
        **dict.fromkeys(("base", "strict", "has_options", "has_block", "private_acl", "own_log"), False),
        "given": set(),
        "directory": "/tmp",
        "listen": ["any"] if view.protocols else [],
        "scopes": {"": {"skipped": set(), "elsewhere": {}, "allowed": ""}},
        "validation": "yes" if view.anchors else "no",
        "in_views": [],
        "logging": [],
        "control": None,
        "local_key": "local_key" in start.steps,
    }
    return MergedConfig(view, values, recurses=view.recursive)
