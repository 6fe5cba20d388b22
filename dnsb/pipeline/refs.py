"""Stage 5: services inherit from roles and from each other; templates go, and `count` multiplies."""

from __future__ import annotations

from collections.abc import Iterator

from dnsb import images
from dnsb.core import limits
from dnsb.core.merge import merge
from dnsb.core.problems import LabError, error, position, suggest
from dnsb.core.values import Map, Seq, Text, flag, listed
from dnsb.pipeline.check_keys import misspelling, valid_keys
from dnsb.pipeline.image_catalog import refuse_unsupported
from dnsb.pipeline.job import Job
from dnsb.pipeline.lab_schema import SHAPING_KEYS
from dnsb.pipeline.load import parse
from dnsb.pipeline.results import UnresolvedLab
from dnsb.pipeline.variables import Filler

_NOT_INHERITED = ("ref", "mixins", "build", "count", "address", "index")
# A role's ref, or the name of a service.
Lineage = list[Text]


def resolve(job: Job, unresolved: UnresolvedLab) -> UnresolvedLab:
    resolver = _Resolver(job, unresolved)
    builds = Map(pos=unresolved.builds.pos)
    weights: dict[int, tuple[int, object]] = {}
    values = 0
    for name, service_config in resolver.written.items():
        is_template = not flag(service_config.get("build"), True)
        try:
            config = resolver.inherited(name, is_template)
        except LabError as failure:
            job.problems.extend(failure.problems)
            resolver.broken.add(name)
            config = _without(service_config, ("ref", "mixins", "build", "count"))
        if is_template:
            resolver.templates[name] = config
        elif "count" not in service_config:
            builds[name] = config
        else:
            builds.update(resolver.multiplied(name, config, service_config["count"]))
        if len(builds) > limits.SERVICES:
            raise error(f"the lab has more than the limit of {limits.SERVICES:,} services", name)
        if not is_template:
            values += _weight(config, weights) * int(service_config.get("count", 1))
            if values > limits.VALUES:
                message = (
                    f"refs and 'count' expand the lab to more than the limit of {limits.VALUES:,} values"
                )
                raise error(message, name)
    return unresolved.put("builds", builds)._replace(
        templates=resolver.templates, broken=frozenset(resolver.broken), ancestry=resolver.ancestry
    )


def _weight(value: object, known: dict[int, tuple[int, object]]) -> int:
    """How many values this stands for, long text counting as several. What is shared is walked once."""
    if not isinstance(value, (dict, list)):
        return 1 + len(value) // 64 if isinstance(value, str) else 1
    if id(value) not in known:
        items = value.values() if isinstance(value, dict) else value
        known[id(value)] = 1 + sum([_weight(item, known) for item in items]), value
    return known[id(value)][0]


def _without(config: Map, keys: tuple[str, ...]) -> Map:
    result = config.copy()
    for key in keys:
        result.pop(key, None)
    return result


class _Resolver:
    def __init__(self, job: Job, unresolved: UnresolvedLab) -> None:
        self._job = job
        self.templates = unresolved.templates.copy()
        self.broken = set(unresolved.broken)
        self.ancestry = dict(unresolved.ancestry)
        self._unresolved = unresolved._replace(templates=self.templates)
        self._lineages: dict[str, Lineage] = {}
        self._roles: dict[str, Map] = {}
        self._role_layers: dict[tuple[str, str], Map] = {}
        self._filler = Filler(job, unresolved.doc, unresolved)
        self.written = {name: self._shaped(name, config) for name, config in unresolved.builds.items()}

    def _shaped(self, name: str, config: Map | None) -> Map:
        """The service with the keys that shape the lab filled in and checked. `image` waits for `vars`."""
        job = self._job
        before = job.problems.errors
        config = config.copy() if config is not None else Map(pos=position(name))
        build = config.get("build")
        if isinstance(build, Map) or (isinstance(build, str) and build.startswith((".", "/"))):
            hint = "to build a Dockerfile, give its folder as 'image'"
            job.problems.error("'build' must be true or false", config.key("build"), hint)
            del config["build"]
        for key in ("ref", "mixins", "build", "count"):
            if key in config:
                config[key] = self._filler.key(config[key], name, key)
        config = valid_keys(config, SHAPING_KEYS, job.problems)
        if job.problems.errors > before:
            self.broken.add(name)
        return config

    def inherited(self, name: str, is_template: bool) -> Map:
        service_keys = self.written[name]
        lineage = self._lineage(name, [])
        if is_template:
            # Its roles are resolved by those who use it, since they may give the image.
            lineage = [ref for ref in lineage if ref in self.written]
        software = self._software(name, lineage) if any(ref not in self.written for ref in lineage) else ""
        layers = [
            (
                ref,
                _without(self.written[ref], _NOT_INHERITED)
                if ref in self.written
                else self._role(ref, software),
            )
            for ref in lineage
        ]
        # A modify script's pass has no refs left, and must not erase the first pass's record.
        self.ancestry.setdefault(name, [*layers, (name, service_keys)])
        config = _without(service_keys, ("ref", "mixins", "build", "count"))
        if layers:
            parent = layers[0][1]
            for _, layer in layers[1:]:
                parent = merge(parent, layer, ("builds", name))
            config = merge(parent, config, ("builds", name))
        if software and "image" not in config:
            config["image"] = Text.at(software, position(lineage[0]))
        return config

    def multiplied(self, name: str, config: Map, count: Text) -> Iterator[tuple[Text, Map]]:
        for index in range(1, int(count) + 1):
            instance = Text.at(f"{name}-{index}", position(name))
            if instance in self.written:
                message = f"'count' makes '{instance}', and there is already a service of that name"
                self._job.problems.error(message, count)
                continue
            self.ancestry[instance] = self.ancestry.get(name, [])
            if name in self.broken:
                self.broken.add(instance)
            yield instance, config.put("index", Text.at(str(index), count.pos, True))

    def _lineage(self, name: str, chain: list[str]) -> Lineage:
        """All that the service inherits from, each once, the weakest first."""
        if name not in self._lineages:
            config = self.written[name]
            lineage: Lineage = []
            for ref in (*listed(config.get("ref")), *listed(config.get("mixins"))):
                if ref in self.written:
                    if ref in chain or ref == name:
                        cycle = [*chain, name][[*chain, name].index(ref) :]
                        raise error(f"refs form a cycle: {' -> '.join([*cycle, ref])}", ref)
                    if len(chain) < limits.REF_DEPTH:
                        lineage.extend(self._lineage(ref, [*chain, name]))
                    if max(len(chain), len(lineage)) >= limits.REF_DEPTH:
                        raise error(f"a service inherits from more than the limit of {limits.REF_DEPTH}", ref)
                elif ":" not in ref:
                    roles = [
                        f"std:{role}" for software in images.working() for role in self._roles_of(software)
                    ]
                    hint = (
                        f"did you mean 'std:{ref}'?" if f"std:{ref}" in roles else suggest(ref, self.written)
                    )
                    raise error(f"no service named '{ref}'", ref, hint)
                lineage.append(ref)
            self._lineages[name] = list(dict.fromkeys(lineage))
        return self._lineages[name]

    def _software(self, name: str, lineage: Lineage) -> str:
        """The software whose roles apply: the image's, or else the one that a `SOFTWARE:ROLE` names."""
        services = [self.written[ref] for ref in (*lineage, name) if ref in self.written]
        written = next((config["image"] for config in reversed(services) if "image" in config), None)
        software = None
        if written is not None:
            if "$" in written:
                merged = Map()
                for config in services:
                    merged = merge(merged, config, ("builds", name))
                written = Filler(
                    self._job, self._unresolved.doc.put("builds", Map({name: merged})), self._unresolved
                ).text(written, name)
            software = self._unresolved.images.named(written).software
        roles = [ref for ref in lineage if ref not in self.written]
        for ref in roles:
            owner = ref.partition(":")[0]
            if owner != "std":
                if not images.SOFTWARE.is_shipped(owner):
                    owner = images.software(images.canonical(ref.part(0, len(owner)))).name
                if software not in (None, owner):
                    hint = "'std:' takes the role from the image's software"
                    raise error(f"'{ref}' is a role of {owner}, but '{name}' runs {software}", ref, hint)
                software = owner
        if software is not None:
            return software
        if written is not None:
            refuse_unsupported(written)
            hint = f"name it, as in 'ref: bind:{roles[0].partition(':')[2]}'"
            raise error(f"'{roles[0]}' needs to know which software '{written}' holds", roles[0], hint)
        # A template's keys are never checked, so a misspelling there would go unreported.
        if misspelling(self.written[name], "image") or name in self.broken:
            raise LabError([])
        raise error(
            f"'{roles[0]}' needs an image, and '{name}' has none", roles[0], "add one, like 'image: bind'"
        )

    def _roles_of(self, software: str) -> Map:
        if software not in self._roles:
            inputs, path = self._job.inputs, images.software(software).templates / "roles.yml"
            roles = parse(inputs.source(path), self._job.problems) if inputs.kind(path) == "file" else None
            self._roles[software] = roles or Map()
        return self._roles[software]

    def _role(self, ref: Text, software: str) -> Map:
        role = ref.partition(":")[2]
        if (software, role) not in self._role_layers:
            roles = self._roles_of(software)
            if role not in roles:
                able = [other for other in images.working() if role in self._roles_of(other)]
                hint = f"these have it: {', '.join(able)}" if able else suggest(role, roles)
                raise error(f"{software} has no role '{role}'", ref, hint)
            layer = self._role_layers[software, role] = (roles[role] or Map()).copy()
            layer["software_roles"] = Seq([Text.at(f"{software}:{role}", position(roles.key(role)))])
        return self._role_layers[software, role]
