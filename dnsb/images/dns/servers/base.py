"""What all DNS servers share. A subclass names its paths and commands; its templates hold the syntax."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb import images
from dnsb.context import Context
from dnsb.core.container import ContainerSpec, Refusal
from dnsb.core.files import Effect, File
from dnsb.core.model import Edge, Service
from dnsb.core.problems import error
from dnsb.images.base import Placed, Software
from dnsb.images.dns.config import fragments, self_signed, updates
from dnsb.images.dns.config.assemble import assemble
from dnsb.images.dns.config.dialect import Dialect
from dnsb.images.dns.config.fragments import Fragments
from dnsb.images.dns.config.merge import MergedConfig, appended
from dnsb.images.dns.config.start_script import SCRIPT, StartScript
from dnsb.images.dns.config.user_config import UserConfig
from dnsb.images.dns.config.view import ETC, HOME, ServerView, view_of
from dnsb.images.dns.judge import files as judge
from dnsb.images.dns.options import OPTIONS, REFUSED_ZONES, allows, dns_options
from dnsb.images.dns.publish import publish
from dnsb.images.dns.servers import health, restarts
from dnsb.images.dns.zones import serials, unservable
from dnsb.images.dns.zones.hierarchy import grow
from dnsb.images.dns.zones.names import Invalid, plain
from dnsb.images.dns.zones.published import Published
from dnsb.images.dns.zones.rules import Rule
from dnsb.images.dns.zones.zone import Hierarchy, NameServer, Zone

if TYPE_CHECKING:
    from dnsb.runtime.running import RunningLab

AUTHORITATIVE = frozenset({"master", "file", "hosts", "secondary", "verbatim", "octodns"})
RESOLVING = frozenset({"hint", "forward", "stub"})
# Beyond this many authoritative servers, a resolver waits only for those that its rules name.
_MOST_AWAITED = 64


class ControlCommands(NamedTuple):
    """The commands that start a server, make it read its zone files again, and empty its cache."""

    command: Sequence[str]
    reload: str
    flush: str


class DnsServer(Software):
    options = OPTIONS
    differ = "dnsb.images.dns.diff.differ:add_changes"
    families = {
        "auth": ("authoritative", "#dbeafe", "#2f6feb"),
        **dict.fromkeys(("recursor", "forwarder"), ("resolver", "#d1fae5", "#12946b")),
    }
    # The rules that it can follow, and whether it can hand a zone to a secondary.
    rules: Collection[str] = ()
    transfers = True
    spoils_wildcard_nsec = False
    # Its name for people, and the traits of a zone that it cannot serve. `zones/unservable.py` has them all.
    title = ""
    refuses: Collection[str] = ()
    # More of them, by the series that has them.
    series_refuses: Mapping[str, Collection[str]] = {}
    # The main config, below /usr/local/etc. Its template has its last part as a name, plus ".j2".
    config: str
    command: Sequence[str]
    # Shell commands: one that makes it read its zone files again, and one that empties its cache.
    reload_command = ""
    flush_command = ""
    # dig's arguments for a question that it answers by itself.
    probe_query = "version.bind CH TXT"
    # Whether it reads root hints from the file `root.hints`.
    hints_file = False
    # Whether the user's code answers, in place of rules.
    scripted = False
    dialect = Dialect()

    def edges(self, service: Service, context: Context) -> Iterable[Edge]:
        return context.shared(lab_hierarchy).servers[service.name].edges

    def after(self, service: Service, context: Context) -> Iterable[str]:
        hierarchy = context.shared(lab_hierarchy)
        server = hierarchy.servers[service.name]
        tables = (server.hints, server.forwards, server.stubs, server.copies)
        named = [t.name for table in tables for targets in table.values() for t in targets if t.service]
        # A resolver that finds a server down remembers that, for up to a minute.
        if server.recursive and len(hierarchy.authorities) <= _MOST_AWAITED:
            named += hierarchy.authorities
        return [name for name in dict.fromkeys(named) if name != service.name]

    def facts(self, service: Service, context: Context) -> Mapping[str, Sequence[str]]:
        server = context.shared(lab_hierarchy).servers[service.name]
        zones = [plain(zone) for zone in (*server.zones, *server.copies)]
        return {"zones": zones} if zones else {}

    def refused(self, service: Service) -> set[str]:
        series = ".".join((service.image.version or "").split(".")[:2])
        return {*unservable.BY_ALL, *self.refuses, *self.series_refuses.get(series, ())}

    def refusals(self, running: RunningLab, service: Service) -> Iterable[Refusal]:
        from dnsb.images.dns.judge.refusals import of_running_server

        return () if allows(service, REFUSED_ZONES) else of_running_server(running, service.name)

    def command_of(self, service: Service) -> Sequence[str]:
        return self.command

    def more_files(self, values: Mapping[str, Any]) -> Mapping[str, str]:
        """Files beside the main config and the zones, by path below /usr/local/etc."""
        return {}

    def values(self, view: ServerView, placed: Placed) -> dict[str, Any]:
        """What the templates see, beside the fields of `ServerView`."""
        return {}

    def mains(self, context: Context) -> Sequence[str]:
        """The paths at which a file of the user's is the main config."""
        return [f"{ETC}/{self.config}", *self.dialect.mains]

    def stock(self, service: Service) -> Mapping[str, str]:
        """Stand-ins, by path, for the package's files that a config may include."""
        return {}

    def encrypts(self, service: Service) -> Collection[str]:
        """Which of "dot" and "doh" it can serve."""
        return ()

    def fit(
        self, view: ServerView, user_config: UserConfig, parts: Fragments, start: StartScript
    ) -> MergedConfig:
        return appended(user_config, view)

    def control_commands(self, service: Service, values: Mapping[str, Any]) -> ControlCommands:
        return ControlCommands(self.command_of(service), self.reload_command, self.flush_command)

    def render(self, service: Service, context: Context, placed: Placed) -> ContainerSpec:
        main = f"{ETC}/{self.config}"
        user_config = UserConfig(service, context, placed, self.dialect)
        parts = fragments.sort(user_config, self.mains(context), self.stock(service))
        hierarchy, published = context.shared(lab_hierarchy), context.shared(lab_published)
        view = view_of(service, hierarchy, published, context, has_base=bool(user_config.main))
        fit, values, files, amended, origins = assemble(self, user_config, parts, view)
        command, reload, flush = self.control_commands(service, values)

        # With the user's own image or command, or a config that dnsb cannot add to, only port 53 is certain.
        is_replaced = main in user_config.passed
        standard = service.image.generated and not is_replaced and service.compose.command is None
        answers = standard and fit.answers
        served = [*fit.view.zones, *fit.declared]
        known = [zone for zone in served if zone.serial is not None and zone.file not in placed]
        # A new container would lose the clients' updates, so for those a reload that may fail is worth a try.
        tries = fit.answers or any(zone.live for zone in known)
        reloads = standard and fit.controlled and tries and reload and 0 < len(known) == len(view.zones)
        effect: Effect = "reload" if reloads else "recreate"
        for zone in view.zones:
            files[zone.file] = File(zone.text.encode(errors="surrogateescape"), effect=effect)
        zones = hierarchy.servers[service.name].zones
        judging = judge.prepare(user_config, fit, zones, main, effect, self.template)
        files |= judging.files
        caches = view.recursive or fit.recurses
        script = ["sh", SCRIPT] if SCRIPT in files else []
        takes_updates = updates.RESUME in files
        histories = context.shared(_histories)
        if reasons := sorted(restarts.reasons(service.name, served, hierarchy, histories, context)):
            files[f"{HOME}/restarts"] = File("".join(f"{line}\n" for line in reasons).encode())
        return ContainerSpec(
            volumes={"applied-zones": updates.APPLIED} if takes_updates else {},
            lasting={"updated-zones": updates.COPIES} if takes_updates else {},
            files=files,
            folders={ETC: ""},
            command=command if service.image.generated else (),
            # Another image's entrypoint may be the server itself, with arguments that clash with these.
            entrypoint=script if service.image.generated else [*script, *command],
            caches=caches,
            stateful=bool(user_config.main) or takes_updates,
            cached=bool(dns_options(service).behavior or user_config.main or parts.top),
            probe=health.probe(fit, placed, self.probe_query) if answers else health.any_reply(service),
            reload=health.reloading(reload, known) if reloads else (),
            flush=["sh", "-ec", flush] if standard and fit.controlled and caches and flush else (),
            amended=amended,
            anchors=[f"{anchor.zone} {anchor.data}" for anchor in published.anchors] if caches else (),
            unvalidated=view.insecure,
            origins=list(dict.fromkeys([*origins, *judging.origins])),
            zones=fit.all_zones({name for name, zone in zones.items() if not zone.has_own_serial}),
            judge=["sh", judge.SCRIPT] if judge.SCRIPT in files else (),
            judged=judging.judged,
            configs={path: user_config.code(path) for path in user_config.configs},
            changes=list(user_config.changes()),
        )


def inlined(paths: Iterable[str], placed: Placed, service: Service) -> str:
    """The text of the user's files, for a server that cannot include a file."""
    texts = []
    for path in paths:
        file = placed[path]
        if file is None:
            message = f"{service.software} cannot include '{path}', since it is mounted without being copied"
            raise error(message, service.pos, "give it under 'files', or as a volume with a relative source")
        texts.append(file.data.decode(errors="replace"))
    return "\n".join(texts)


def dns_software(service: Service) -> DnsServer | None:
    software = images.software(service.software) if service.software else None
    return software if isinstance(software, DnsServer) else None


def lab_hierarchy(context: Context) -> Hierarchy:
    """The lab's DNS. Get it with `context.shared(lab_hierarchy)`."""
    lab = context.lab
    kinds = {name: kind for name, service in lab.services.items() if (kind := dns_software(service))}

    def permit(service: Service, rule: Rule) -> None:
        kind = kinds[service.name]
        if rule.kind not in kind.rules:
            able = [other.name for other in _all_servers() if rule.kind in other.rules]
            hint = f"these can: {', '.join(able)}"
            raise Invalid(f"{kind.name} cannot follow a '{rule.kind}' rule", rule.kind, hint)

    servers = [NameServer(lab.services[name], kind.scripted) for name, kind in kinds.items()]
    hierarchy = grow(servers, context, permit)
    for name, server in hierarchy.servers.items():
        server.recursive |= "master" not in kinds[name].rules and not server.scripted
        server.spoils_wildcard_nsec = kinds[name].spoils_wildcard_nsec
        server.title = kinds[name].title or kinds[name].name
        server.refuses = kinds[name].refused(server.service)
        for target in (target for targets in server.copies.values() for target in targets):
            if target.name in kinds and not kinds[target.name].transfers:
                able = [other.name for other in _all_servers() if other.transfers and "master" in other.rules]
                message = f"'{target.name}' runs {kinds[target.name].name}, which cannot send a zone transfer"
                context.problems.error(message, target.rule.at(target.word), f"these can: {', '.join(able)}")
    for zone in hierarchy.all_zones():
        unservable.warn(zone, hierarchy, context.problems)
    return hierarchy


def _all_servers() -> list[DnsServer]:
    return [kind for kind in images.working().values() if isinstance(kind, DnsServer)]


def lab_published(context: Context) -> Published:
    hierarchy = context.shared(lab_hierarchy)
    return publish(hierarchy, context, self_signed.by_zone(hierarchy, context))


def _histories(context: Context) -> dict[Zone, serials.History]:
    files = context.shared(lab_published).files
    followed = {zone: serials.follow(zone, file.text, context) for zone, file in files.items()}
    return {zone: history for zone, history in followed.items() if history}


def dnssec_files(context: Context) -> dict[str, str]:
    """Signing runs the hooks, so what they write under `temp:/` is there afterwards, too."""
    return context.shared(lab_published).key_files
