"""The `salt:` block: its schema, what each role may say in it, and which master each minion has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from dnsb.core import schema
from dnsb.core.model import Service
from dnsb.core.problems import error, suggest
from dnsb.core.values import Map, Seq, Text, flag
from dnsb.images.agents import classifier, listed

if TYPE_CHECKING:
    from dnsb.context import Context


def _roots(what: str) -> schema.Schema:
    folders = (schema.text(), schema.list_of(schema.text()))
    return schema.either(
        *folders,
        schema.map_of(schema.either(*folders)),
        description=f"{what}: a folder, a list of folders, or either of those for each environment. "
        "A folder may be a glob, and PATH:NAME puts a file or folder at NAME in the tree.",
    )


def _top(what: str) -> schema.Schema:
    name = schema.text(pattern=r"[^\s,:]+", means="the name of one SLS")
    return schema.either(
        name,
        schema.list_of(name),
        schema.map_of(schema.one_or_list(name)),
        description=f"In place of {what}: the SLS of every minion, or those for each glob of minion ids.",
    )


# An id becomes a file name, and Salt passes any other character to a classifier wrongly quoted.
ID_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.@:+=-]{0,254}"
ID_MEANS = "letters, digits and _ . @ : + = -"
SCHEMA = schema.record(
    {
        "states": _roots("The state tree"),
        "pillar": _roots("The pillar tree"),
        "top": _top("top.sls"),
        "pillar_top": _top("the pillar's top.sls"),
        "pillar_sls": schema.map_of(
            schema.map_of(schema.anything()),
            "More SLS of the pillar's environment 'base': each name, with its data.",
        ),
        "pillar_data": schema.map_of(schema.anything(), "Pillar for every minion, merged over the files'."),
        "gpg_keys": schema.text("For GPG pillars: an exported secret key, or a GnuPG folder."),
        "classifier": classifier.SCHEMA,
        "tops_first": schema.boolean("Put the classifier's states before those of top.sls."),
        "master": schema.text("The service that is this minion's master. Optional if the lab has one."),
        "id": schema.text(
            "The minion's id. The default is its host name.", pattern=ID_PATTERN, means=ID_MEANS
        ),
        "grains": schema.map_of(schema.anything(), "Static grains."),
        **listed.schema_keys({"grains": schema.map_of(schema.anything(), "Over those of the platform.")}),
        "config": schema.record(
            {
                "publish_port": schema.integer("The master's port for jobs.", minimum=1, maximum=65535),
                "ret_port": schema.integer("The master's port for requests.", minimum=1, maximum=65535),
            },
            "Salt's own settings, merged last.",
            closed=False,
        ),
    },
    "Settings for a Salt master, minion or masterless minion.",
)
_READ_BY = {
    **dict.fromkeys(
        ("states", "pillar", "top", "pillar_top", "pillar_sls", "pillar_data", "gpg_keys", "classifier"),
        ("master", "masterless"),
    ),
    **dict.fromkeys(("nodes", "platforms"), ("master", "masterless")),
    "master": ("minion",),
    "id": ("minion", "masterless"),
    "grains": ("minion", "masterless"),
}


class Masters(NamedTuple):
    """By service name: each minion's master, and each master's minions by their id."""

    master: dict[str, Service]
    minions: dict[str, dict[str, Service]]


class SaltOptions(NamedTuple):
    """A service's `salt` block, as `SCHEMA` describes it. None means absent."""

    # The folders of each environment.
    states: Mapping[str, Any]
    pillar: Mapping[str, Any]
    top: Text | Seq | Map | None
    pillar_top: Text | Seq | Map | None
    pillar_sls: Map
    pillar_data: Map | None
    gpg_keys: Text | None
    classifier: Text | Map | None
    tops_first: bool | None
    master: Text | None
    id: Text | None
    grains: Map
    config: Map
    # The block itself, for messages to point into.
    written: Map

    def roots(self, tree: str) -> Mapping[str, Any]:
        return self.states if tree == "states" else self.pillar

    def top_of(self, tree: str) -> Text | Seq | Map | None:
        return self.top if tree == "states" else self.pillar_top


def salt_options(service: Service) -> SaltOptions:
    written = service.config.get("salt") or Map()
    return SaltOptions(
        states=_by_environment(written.get("states")),
        pillar=_by_environment(written.get("pillar")),
        top=written.get("top"),
        pillar_top=written.get("pillar_top"),
        pillar_sls=written.get("pillar_sls") or Map(),
        pillar_data=written.get("pillar_data"),
        gpg_keys=written.get("gpg_keys"),
        classifier=written.get("classifier"),
        tops_first=None if written.get("tops_first") is None else flag(written["tops_first"]),
        master=written.get("master"),
        id=written.get("id"),
        grains=written.get("grains") or Map(),
        config=written.get("config") or Map(),
        written=written,
    )


def minion_id(service: Service) -> str:
    return salt_options(service).id or service.hostname


def _by_environment(roots: Any) -> Mapping[str, Any]:
    """The value of `states` or `pillar` in its longest form."""
    return roots if isinstance(roots, dict) else {"base": roots} if roots else {}


def lab_masters(context: Context) -> Masters:
    """For `context.shared`. A minion whose master is in doubt is reported and left out."""
    services = [service for service in context.lab.services.values() if service.software == "salt"]
    masters = Masters({}, {service.name: {} for service in services if "master" in service.roles})
    for service in services:
        with context.problems.collect():
            _check_roles(service, context)
            if "minion" in service.roles:
                master = _master(service, masters, context)
                name = minion_id(service)
                twin = masters.minions[master.name].setdefault(name, service)
                if twin is not service:
                    raise error(
                        f"'{twin.name}' and '{service.name}' both have the minion id '{name}'",
                        salt_options(service).id or salt_options(twin).id or service.pos,
                        "a master tells its minions apart by id; with 'count', put ${index} in it",
                    )
                masters.master[service.name] = master
    return masters


def _check_roles(service: Service, context: Context) -> None:
    options = salt_options(service)
    given = options.written
    if "masterless" in service.roles and len(service.roles) > 1:
        other = next(role for role in service.roles if role != "masterless")
        raise error(f"'{service.name}' cannot be both masterless and a {other}", service.pos)
    if given and not service.roles:
        hint = "add 'ref: std:master', 'std:minion' or 'std:masterless'"
        raise error(f"'{service.name}' has Salt settings but no role", service.key_pos("salt"), hint)
    for key, value in given.items():
        readers = _READ_BY.get(key, service.roles)
        if value is not None and not any(role in readers for role in service.roles):
            hint = f"it belongs on {' or '.join(f'std:{role}' for role in readers)}"
            context.problems.error(f"a Salt {service.roles[0]} has no use for '{key}'", key, hint)
    native = options.config
    if "id" in native and service.roles != ("master",):
        hint = "move it up to 'salt.id'"
        context.problems.error("dnsb must know a minion's id to issue its key", native.key("id"), hint)
    if options.pillar_data is not None and not isinstance(native.get("ext_pillar") or [], list):
        context.problems.error("'ext_pillar' must be a list", native.key("ext_pillar"))
    if options.gpg_keys and "gpg_keydir" in native:
        message = "'gpg_keys' has no effect beside 'config.gpg_keydir'"
        context.problems.error(message, given.key("gpg_keys"), "remove one of them")
    if "master_tops_first" in native and service.roles == ("master",):
        message = "Salt reads 'master_tops_first' on minions only, so it has no effect here"
        hint = "set 'salt.tops_first', which dnsb passes on to this master's minions"
        context.problems.warn(message, native.key("master_tops_first"), hint)
    tops = options.classifier or native.get("master_tops")
    if tops and "masterless" in service.roles and (service.image.version or "").startswith("3006"):
        at = given.key("classifier") if options.classifier else native.key("master_tops")
        hint = "use Salt 3007 or later, or a master"
        context.problems.error("Salt 3006 ignores a classifier on a masterless minion", at, hint)


def _master(minion: Service, known: Masters, context: Context) -> Service:
    masters = known.minions
    if name := salt_options(minion).master:
        master = context.lab.service(name)
        if master.name not in masters:
            raise error(f"'{name}' is not a Salt master", name, suggest(name, masters))
        return master
    if minion.name in masters:
        return minion
    if not masters:
        hint = "add a service with 'ref: std:master', or make this one 'std:masterless'"
        raise error(f"the minion '{minion.name}' has no master", minion.pos, hint)
    if len(masters) > 1:
        hint = f"set 'salt.master' to one of: {', '.join(masters)}"
        raise error(
            f"the minion '{minion.name}' must name its master, as the lab has several", minion.pos, hint
        )
    return context.lab.services[next(iter(masters))]
