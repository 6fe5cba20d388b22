"""Fits the lab's rules to the user's Unbound config."""

from __future__ import annotations

import posixpath
from contextlib import suppress
from ipaddress import ip_address, ip_network

from dnsb.core.doc import flag
from dnsb.core.problems import error
from dnsb.images.dns.conf import unbound
from dnsb.images.dns.conf.fit import REAL_ROOT_KEY, Fit, leads_to_lab, yield_zone, zone_key
from dnsb.images.dns.conf.fragments import Fragments
from dnsb.images.dns.conf.named import Unreadable
from dnsb.images.dns.conf.own import EXTRA, Own
from dnsb.images.dns.conf.start import Start
from dnsb.images.dns.conf.unbound import Clause, Setting
from dnsb.images.dns.options import dns_options
from dnsb.images.dns.view import ETC, Primary, View, names_of

MAIN = f"{ETC}/unbound/unbound.conf"
_ANCHOR_FILES = ("auto-trust-anchor-file", "trust-anchor-file", "trusted-keys-file")


class UnboundConfig:
    """All that the user gave, read as one config."""

    def __init__(self, own: Own, fragments: Fragments, start: Start) -> None:
        self._own, self._start = own, start
        paths = filter(None, (own.main, *fragments.settings, *fragments.top, EXTRA))
        try:
            self._clauses = [one for path in paths for one in unbound.read(path, own.text(path), self._open)]
        except Unreadable as failure:
            raise error(failure.message, own.pos(failure.path, failure.offset)) from None
        # Without `server:`, a file that is not at dnsb's own path is only a list of zones.
        self._is_base = bool(own.main and (own.main == MAIN or self._all("server")))

    def _open(self, include: Setting) -> list[tuple[str, str]] | None:
        own = self._own
        paths = own.find(include.value, include.path)
        if not paths or not all(map(own.has, paths)):
            return None
        if not include.value.startswith("/"):
            own.replace(include, " ".join(f'{include.name}: "{path}"' for path in paths))
        return [(path, own.text(path)) for path in paths]

    def _all(self, clause: str, *names: str) -> list[Setting]:
        found = (one for one in self._clauses if one.name == clause)
        return [setting for one in found for setting in (one.all(*names) if names else one.settings)]

    def fit(self, view: View) -> Fit:
        own = self._own
        view, declared = self._zones(self._hints(self._validation(view)))
        for setting in self._all("server", "directory"):
            self._start.writable(setting.value or "/")
        for setting in self._all("server", "logfile"):
            if setting.value.startswith("/") and own.volume_of(setting.value) == setting.value:
                self._start.writable(posixpath.dirname(setting.value))
        values = {
            "base": self._is_base,
            "directory": posixpath.dirname(own.main or MAIN),
            "validates": bool(self._all("server", "trust-anchor", *_ANCHOR_FILES)),
            "given": {setting.name for setting in self._all("server")},
            "local_zones": {zone_key(setting.value) for setting in self._all("server", "local-zone")},
            "listen": self._listening(),
            "allowed": self._allowed() if self._is_base else [],
            "control": self._control() if self._is_base else "socket",
        }
        view = view._replace(extra_conf=own.edited(EXTRA))
        is_off = any(one.value == "no" for one in self._all("remote-control", "control-enable"))
        controlled = self._is_base or not is_off
        return Fit(view, values, declared, controlled, answers=not self._is_base, recurses=self._is_base)

    def _validation(self, view: View) -> View:
        """The real root's key would make all of a lab's own DNS bogus, so the lab's takes its place."""
        own, asks, has_own = self._own, False, False
        for setting in self._all("server", "trust-anchor", *_ANCHOR_FILES):
            files = own.find(setting.value, setting.path) if setting.name in _ANCHOR_FILES else []
            text = " ".join(" ".join([setting.value, *map(own.text, files)]).split())
            is_missing = setting.name in _ANCHOR_FILES and not files and setting.value.endswith("root.key")
            asks |= bool(setting.value)
            if view.hints and (is_missing or REAL_ROOT_KEY.search(text)):
                own.replace(setting)
            elif setting.value:
                has_own = True
                if setting.name == "auto-trust-anchor-file" and files and own.has(files[0]):
                    # Unbound would rewrite it, and the copy is read-only.
                    own.replace(setting, f'trust-anchor-file: "{files[0]}"')
        asks |= flag(dns_options(own.service).dnssec)
        return view._replace(anchors=[]) if self._is_base and (has_own or not asks) else view

    def _hints(self, view: View) -> View:
        settings = [one for one in self._all("server", "root-hints") if one.value and view.hints]
        kept = [one for one in settings if leads_to_lab(self._own, view, one.value, one)]
        for setting in settings:
            if setting not in kept:
                self._own.replace(setting)
        return view._replace(hints=[]) if kept else view

    def _zones(self, view: View) -> tuple[View, list[Primary]]:
        own, zones, declared = self._own, {zone.name: zone for zone in view.zones}, []
        ruled = names_of(view.copies, view.forwards, view.stubs)
        for clause in self._clauses:
            if not (clause.name.endswith("-zone") and (names := clause.all("name"))):
                continue
            name = zone_key(names[0].value)
            is_copy = clause.all("primary", "master", "url")
            if clause.name == "auth-zone" and name in zones and not is_copy:
                file = next((one.value for one in clause.all("zonefile")), "")
                zone = zones.pop(name)
                declared += [zone] if yield_zone(own, zone, file, names[0]) else []
            elif name in ruled or (clause.name == "auth-zone" and name in zones):
                self._remove(clause)
            elif name == "." and view.hinted and clause.name == "forward-zone":
                message = "this forwards all names, so the server never follows the lab's 'hint' rule"
                own.warn(message, names[0], "a rule '. forward SERVICE' replaces these forwarders")
        return view._replace(zones=list(zones.values())), declared

    def _remove(self, clause: Clause) -> None:
        for setting in filter(None, (clause.head, *clause.settings)):
            self._own.replace(setting)

    def _listening(self) -> list[str]:
        """The addresses to add. Unbound does not start if it is to listen on one that it lacks."""
        own, service = self._own, self._own.service
        port = next((one.value for one in reversed(self._all("server", "port"))), "53")
        given = self._all("server", "interface", "ip-address")
        is_covered = any(one.value == "yes" for one in self._all("server", "interface-automatic"))
        for setting in (*given, *self._all("server", "outgoing-interface")):
            address, _, own_port = setting.value.partition("@")
            if self._lacks(address):
                own.replace(setting)
                if not ip_address(address).is_loopback and not ip_address(address).is_unspecified:
                    own.warn(
                        f"the container does not have the address {address}, so this is left out", setting
                    )
            elif setting in given and (own_port or port) == "53" and ":" not in address:
                is_covered |= not address.startswith("127.") and address != "lo"
        if is_covered or not self._is_base:
            return []
        remaining = [one for one in given if not self._lacks(one.value.partition("@")[0])]
        if remaining and service.rip:
            own.warn(
                f"this leaves out the service's address, so dnsb adds {service.rip}, port 53", remaining[0]
            )
            return [service.rip]
        return ["0.0.0.0", *(["::0"] if service.ip6 else [])]

    def _lacks(self, address: str) -> bool:
        service = self._own.service
        with suppress(ValueError):
            found = ip_address(address)
            if found.version == 6 and not service.ip6:
                return True
            return not (found.is_loopback or found.is_unspecified or str(found) in (service.rip, service.ip6))
        return False

    def _allowed(self) -> list[str]:
        """The lab's networks on which the config has no word. Unbound would refuse them."""
        lab, given = self._own.context.lab, self._all("server", "access-control")
        named = []
        for setting in given:
            with suppress(ValueError):
                named.append(ip_network(setting.value, strict=False))
        networks = [ip_network(one) for one in (lab.inet, lab.inet6) if one]
        silent = [str(one) for one in networks if not any(map(one.overlaps, named))]
        if given and str(lab.inet) in silent:
            self._own.warn(
                f"no 'access-control' covers the lab's network, so dnsb allows {lab.inet}", given[0]
            )
        return silent

    def _control(self) -> str:
        """What dnsb adds to `remote-control`, so that it can empty the cache: "socket", "plain" or ""."""
        own, settings = self._own, {one.name: one for one in self._all("remote-control")}
        interfaces = self._all("remote-control", "control-interface")
        is_on = "control-enable" in settings and settings["control-enable"].value == "yes"
        usable = [one for one in interfaces if is_on and not self._lacks(one.value)]
        for setting in interfaces:
            if setting not in usable:
                own.replace(setting)
            elif setting.value.startswith("/"):
                self._start.writable(posixpath.dirname(setting.value))
        if not is_on or (interfaces and not usable):
            return "socket"
        files = [
            settings.get(f"{side}-{part}-file") for side in ("server", "control") for part in ("key", "cert")
        ]
        return "" if all(one and own.find(one.value, one.path) for one in files) else "plain"
