"""Fits the lab's rules to the user's Unbound config."""

from __future__ import annotations

import posixpath
import re
from contextlib import suppress
from ipaddress import ip_address, ip_network

from dnsb.core.container import ServedZone
from dnsb.core.model import Image
from dnsb.core.problems import error
from dnsb.core.values import flag
from dnsb.images.dns.config import addresses, listening, unbound_parser, unbound_reach
from dnsb.images.dns.config.bind_parser import Unreadable
from dnsb.images.dns.config.fragments import Fragments
from dnsb.images.dns.config.merge import (
    FULL_PATH,
    NO_ADDRESS,
    OWN_ROOT,
    REAL_ROOT_KEY,
    RULE_WINS,
    MergedConfig,
    cede_zone,
    dotted,
    leads_to_lab,
    warn_if_empty,
    zone_key,
)
from dnsb.images.dns.config.start_script import StartScript
from dnsb.images.dns.config.unbound_parser import Clause, Setting
from dnsb.images.dns.config.user_config import EXTRA, TextSpan, UserConfig, within
from dnsb.images.dns.config.view import ETC, Primary, ServerView, names_of
from dnsb.images.dns.options import dns_options
from dnsb.images.old_base_images import release

MAIN = f"{ETC}/unbound/unbound.conf"
_ANCHOR_FILES = ("auto-trust-anchor-file", "trust-anchor-file", "trusted-keys-file")
_BY_INTERFACE = (
    "interface-action",
    "interface-view",
    "interface-tag",
    "interface-tag-action",
    "interface-tag-data",
)
_ROOT_KEY_FILE = re.compile(r"(?:^|[/_.-])root[^/]*$|/dnssec-root/|(?:^|/)trusted-key\.key$")


def _has_extended_errors(image: Image) -> bool:
    """An earlier release would refuse the option, and that of a registry's image is not known."""
    return image.generated and release(image.version) >= (1, 16)


class UnboundConfig:
    """All that the user gave, read as one config."""

    def __init__(self, user_config: UserConfig, fragments: Fragments, start: StartScript) -> None:
        self._user_config, self._start = user_config, start
        self._served: list[ServedZone] = []
        paths = filter(None, (user_config.main, *fragments.settings, *fragments.top, EXTRA))
        try:
            self._clauses = [
                clause
                for path in paths
                for clause in unbound_parser.read(path, user_config.text(path), self._open)
            ]
        except Unreadable as failure:
            raise error(failure.message, user_config.pos(failure.path, failure.offset)) from None
        # Without `server:`, a file that is not at dnsb's own path is only a list of zones.
        self._is_base = bool(user_config.main and (user_config.main == MAIN or self._all("server")))

    def _open(self, include: Setting) -> list[tuple[str, str]] | None:
        user_config = self._user_config
        paths = user_config.find(include.value, include.path)
        if not paths or not all(map(user_config.has, paths)):
            return None
        if not include.value.startswith("/"):
            user_config.replace(
                include, " ".join(f'{include.name}: "{path}"' for path in paths), why=FULL_PATH
            )
        return [(path, user_config.text(path)) for path in paths]

    def _all(self, clause: str, *names: str) -> list[Setting]:
        clauses = (candidate for candidate in self._clauses if candidate.name == clause)
        return [setting for block in clauses for setting in (block.all(*names) if names else block.settings)]

    def fit(self, view: ServerView) -> MergedConfig:
        user_config = self._user_config
        addresses.omit_unbounds_copies(user_config, self._clauses, self._start)
        is_as_written = listening.is_as_written(user_config.service)
        if not is_as_written:
            unbound_reach.spare_lab(user_config, self._all("server", "do-not-query-address"))
        view, declared = self._zones(self._hints(self._validation(view)))
        for setting in self._all("server", "directory"):
            self._start.writable(setting.value or "/")
        for setting in self._all("server", "logfile"):
            if setting.value.startswith("/") and user_config.volume_of(setting.value) == setting.value:
                self._start.writable(posixpath.dirname(setting.value))
        local_zones = {zone_key(setting.value) for setting in self._all("server", "local-zone")}
        own, private = [zone.name for zone in self._served], self._all("server", "private-address")
        # Fragments may be all of a production config, and their reverse zones must then unblock themselves.
        is_strict = self._is_base or any(name.endswith(".arpa.") for name in own)
        unblocked = unbound_reach.unblocked(view, own, view.hierarchy) if is_strict else ()
        values = {
            "base": self._is_base,
            "directory": posixpath.dirname(user_config.main or MAIN),
            "validates": bool(self._all("server", "trust-anchor", *_ANCHOR_FILES)),
            "given": {setting.name for setting in self._all("server")},
            "local_zones": local_zones,
            "unblocked": [name for name in dict.fromkeys(unblocked) if zone_key(name) not in local_zones],
            "private_servers": unbound_reach.filtered_servers(private, view.hierarchy) if private else [],
            "strict": is_strict,
            "listen": self._listening_as_written() if is_as_written else self._listening(view),
            "allowed": self._allowed() if self._is_base and not is_as_written else [],
            "extended_errors": _has_extended_errors(view.service.image),
            "control": self._control() if self._is_base else "socket",
        }
        view = view._replace(extra_conf=user_config.edited(EXTRA))
        is_off = any(setting.value == "no" for setting in self._all("remote-control", "control-enable"))
        controlled = self._is_base or not is_off
        return MergedConfig(
            view, values, declared, controlled, not self._is_base, self._is_base, self._served
        )

    def _validation(self, view: ServerView) -> ServerView:
        """The real root's key would make all of a lab's own DNS bogus, so the lab's takes its place."""
        user_config, asks, has_anchor = self._user_config, False, False
        for setting in self._all("server", "trust-anchor", *_ANCHOR_FILES):
            files = user_config.find(setting.value, setting.path) if setting.name in _ANCHOR_FILES else []
            text = " ".join(" ".join([setting.value, *map(user_config.text, files)]).split())
            # The package has the root's key, or unbound-anchor fetches it, so the user's files lack it.
            is_roots = setting.name == "auto-trust-anchor-file" or _ROOT_KEY_FILE.search(setting.value)
            is_missing = setting.name in _ANCHOR_FILES and not files and is_roots
            asks |= bool(setting.value)
            if view.hints and (is_missing or REAL_ROOT_KEY.search(text)):
                user_config.replace(setting, why=OWN_ROOT)
            elif setting.value:
                has_anchor = True
                if setting.name == "auto-trust-anchor-file" and files and user_config.has(files[0]):
                    why = "Unbound would rewrite it, and your file is read-only"
                    user_config.replace(setting, f'trust-anchor-file: "{files[0]}"', why=why)
        asks |= flag(dns_options(user_config.service).dnssec)
        return view._replace(anchors=[]) if self._is_base and (has_anchor or not asks) else view

    def _hints(self, view: ServerView) -> ServerView:
        settings = [setting for setting in self._all("server", "root-hints") if setting.value and view.hints]
        kept = [
            setting for setting in settings if leads_to_lab(self._user_config, view, setting.value, setting)
        ]
        for setting in settings:
            if setting not in kept:
                self._user_config.replace(setting, why=OWN_ROOT)
        return view._replace(hints=[]) if kept else view

    def _zones(self, view: ServerView) -> tuple[ServerView, list[Primary]]:
        user_config, zones, declared = self._user_config, {zone.name: zone for zone in view.zones}, []
        ruled = names_of(view.copies, view.forwards, view.stubs)
        for clause in self._clauses:
            if not (clause.name.endswith("-zone") and (names := clause.all("name"))):
                continue
            name = zone_key(names[0].value)
            is_copy = clause.all("primary", "master", "url")
            for zone_file in () if is_copy else clause.all("zonefile"):
                warn_if_empty(user_config, zone_file.value, zone_file)
            if clause.name == "auth-zone" and name in zones and not is_copy:
                file = next((setting.value for setting in clause.all("zonefile")), "")
                zone = zones.pop(name)
                declared += [zone] if cede_zone(user_config, zone, file, names[0]) else []
            elif name in ruled or (clause.name == "auth-zone" and name in zones):
                self._remove(clause)
                continue
            elif name == "." and view.hinted and clause.name == "forward-zone":
                message = "this forwards all names, so the server never follows the lab's 'hint' rule"
                user_config.warn(message, names[0], "a rule '. forward SERVICE' replaces these forwarders")
            self._served.append(self._served_zone(clause, dotted(name)))
        return view._replace(zones=list(zones.values())), declared

    def _served_zone(self, clause: Clause, name: str) -> ServedZone:
        if clause.name != "auth-zone":
            return ServedZone(name, "forward" if clause.name == "forward-zone" else "stub")
        if clause.all("primary", "master", "url"):
            return ServedZone(name, "secondary")
        usual = posixpath.dirname(self._user_config.main or MAIN) if self._is_base else "/tmp"
        directory = next(reversed(self._user_config.directories()), usual)
        files = (posixpath.join(directory, setting.value) for setting in clause.all("zonefile"))
        return ServedZone(name, "primary", next(map(posixpath.normpath, files), ""), directory)

    def _remove(self, clause: Clause) -> None:
        for setting in filter(None, (clause.head, *clause.settings)):
            self._user_config.replace(setting, why=RULE_WINS)

    def _listening_as_written(self) -> list[str]:
        """The addresses to add: at most the loopback, for dnsb's own questions."""
        user_config, service = self._user_config, self._user_config.service
        port = next((setting.value for setting in reversed(self._all("server", "port"))), "53")
        given, places = self._all("server", "interface", "ip-address"), set[str]()
        for setting in self._all("server", "outgoing-interface"):
            listening.warn_if_foreign(user_config, setting.value, setting)
        for setting in self._all("server", *_BY_INTERFACE):
            self._own_interface(setting)
        is_automatic = any(setting.value == "yes" for setting in self._all("server", "interface-automatic"))
        for setting in given:
            word, at, own_port = setting.value.partition("@")
            listening.warn_if_foreign(user_config, word, setting)
            each = [word] if is_automatic else listening.spread(user_config, word, setting)
            if len(each) > 1:
                lines = (f"{setting.name}: {address}{at}{own_port}" for address in each)
                user_config.replace(setting, " ".join(lines), why=listening.SEVERAL)
            if (own_port or port) == "53":
                places.update(self._own_interface(setting) or each)
        if not self._is_base or "0.0.0.0" in places or (is_automatic and port == "53"):
            return []
        if set(map(addresses.single, places)).isdisjoint(service.addresses):
            listening.warn_of_no_listener(user_config, given[0] if given else None)
        return [] if "127.0.0.1" in places else ["127.0.0.1"]

    def _own_interface(self, setting: Setting) -> list[str]:
        """If it names an interface, that one's addresses. The first subnet stands in for a foreign one."""
        name, places = setting.value.partition("@")[0], self._user_config.service.subnets
        if not listening.INTERFACE.fullmatch(name):
            return []
        if name == "lo":
            return ["127.0.0.1"]
        place = next((place for place in places if place.network == name), places[0])
        if place.network != name:
            start = self._user_config.text(setting.path).index(name, setting.start + len(setting.name))
            at = TextSpan(setting.path, start, start + len(name))
            self._user_config.replace(at, place.network, why="that is the container's interface")
        return place.addresses

    def _listening(self, view: ServerView) -> list[str]:
        """The addresses to add. Unbound does not start if it is to listen on one that it lacks."""
        user_config, service = self._user_config, self._user_config.service
        port = next((setting.value for setting in reversed(self._all("server", "port"))), "53")
        given = self._all("server", "interface", "ip-address")
        is_covered = any(setting.value == "yes" for setting in self._all("server", "interface-automatic"))
        for setting in (*given, *self._all("server", "outgoing-interface")):
            address, _, own_port = setting.value.partition("@")
            if self._lacks(address):
                user_config.replace(setting, why=NO_ADDRESS)
                if not ip_address(address).is_loopback and not ip_address(address).is_unspecified:
                    user_config.warn(
                        f"the container does not have the address {address}, so this is left out", setting
                    )
            elif setting in given and (own_port or port) == "53" and ":" not in address:
                is_covered |= not address.startswith("127.") and address != "lo"
        if is_covered or not self._is_base:
            return []
        remaining = [setting for setting in given if not self._lacks(setting.value.partition("@")[0])]
        if remaining and service.rip:
            user_config.warn(
                f"this leaves out the service's address, so dnsb adds {service.rip}, port 53", remaining[0]
            )
            return [service.rip]
        return ["::0" if address == "::" else address for address in view.everywhere]

    def _lacks(self, address: str) -> bool:
        service = self._user_config.service
        with suppress(ValueError):
            parsed = ip_address(address)
            if parsed.version == 6 and not service.has_ipv6:
                return True
        return listening.is_foreign(service, address)

    def _allowed(self) -> list[str]:
        """The lab's networks on which the config has no word. Unbound would refuse them."""
        lab, given = self._user_config.context.lab, self._all("server", "access-control")
        named = []
        for setting in given:
            with suppress(ValueError):
                named.append(ip_network(setting.value, strict=False))
        silent = [str(network) for network in lab.networks if not any(map(network.overlaps, named))]
        if given and str(lab.inet) in silent:
            self._user_config.warn(
                f"no 'access-control' covers the lab's network, so dnsb allows {lab.inet}", given[0]
            )
        return silent

    def _control(self) -> str:
        """What dnsb adds to `remote-control`, so that it can empty the cache: "socket", "plain" or ""."""
        user_config, settings = (
            self._user_config,
            {setting.name: setting for setting in self._all("remote-control")},
        )
        interfaces = self._all("remote-control", "control-interface")
        is_on = "control-enable" in settings and settings["control-enable"].value == "yes"
        usable = [interface for interface in interfaces if is_on and not self._lacks(interface.value)]
        usable = [interface for interface in usable if not within(interface.value, user_config.mounted)]
        for setting in interfaces:
            if setting not in usable:
                user_config.replace(setting, why="dnsb could not reach the server there, to empty its cache")
            elif setting.value.startswith("/"):
                self._start.writable(posixpath.dirname(setting.value))
        if not is_on or (interfaces and not usable):
            return "socket"
        files = [
            settings.get(f"{side}-{part}-file") for side in ("server", "control") for part in ("key", "cert")
        ]
        return "" if all(file and user_config.find(file.value, file.path) for file in files) else "plain"
