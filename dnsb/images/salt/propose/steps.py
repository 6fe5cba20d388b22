"""What Kitchen does once, around its one highstate: commands on the node, and states that set the stage."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dnsb.core.values import listed
from dnsb.core.words import some
from dnsb.images.salt.propose.code import find_sls, follow_includes
from dnsb.images.salt.propose.kitchen import KitchenInstance, runs_on
from dnsb.images.salt.propose.reading import mapping, read
from dnsb.images.salt.propose.suite import Suite, Top
from dnsb.images.salt.sources import UNKNOWN, without_jinja
from dnsb.interfaces.proposal import Proposal

SCRIPTS = ("init_environment", "prepare_salt_environment", "pre_salt_command")
# The hooks that have a node to run on, in Kitchen's order.
_BEFORE = ("post_create", "finally_create", "pre_converge")
_BETWEEN = ("post_converge", "finally_converge", "pre_setup", "post_setup", "finally_setup", "pre_verify")
_AFTER = ("post_verify", "finally_verify", "pre_destroy")
# The lab is sealed, and its image has Salt.
_DOWNLOADS = re.compile(
    r"://(?!localhost\b|127\.)|\bgit (clone|pull)\b|\b(pip[\d.]*|gem|npm) install\b|\bbootstrap[-_]salt\b"
    r"|\binstall\b[^;&|\n]*\bsalt-(minion|common|master)\b"
)
# Kitchen sets no limit, and a script may install packages.
_SECONDS = 600
# In an SLS: the ids and names of its states, their modules, each requisite with its lines, and an item there.
_NAMES = (
    re.compile(r"""(?m)^['"]?([^\s#'"][^\n'"]*?)['"]?:(?:\s|$)"""),
    re.compile(r"""(?m)^\s+- name: +['"]?([^\n#'"]+?)['"]?\s*$"""),
)
_MODULE = re.compile(r"(?m)[\s{](\w+)\.\w+:?\s*(?:$|\[)")
_REQUISITE = re.compile(
    r"(?m)^( +)- (?:require|watch|onchanges|onfail|prereq|listen|use)\w*:(.*(?:\n\1 .*)*)"
)
_ITEM = re.compile(r"""(?m)^\s+- (?:\w+: +)?['"]?([^\n'"]+?)['"]?\s*$""")
Check = dict[str, Any]


class Commands(NamedTuple):
    """`run` checks: before the highstate, between it and the tests, and after those."""

    before: list[Check]
    between: list[Check]
    after: list[Check]


class SetUp(NamedTuple):
    """The suite's SLS that lie among its tests, and the top file without those that are applied apart."""

    before: list[str]
    after: list[str]
    # These stay in the highstate, and may change in every run.
    within: list[str]
    top: Top


def commands(proposal: Proposal, instance: KitchenInstance) -> Commands:
    def hooks(times: Sequence[str]) -> list[Check]:
        return [check for time in times for check in _hooks(proposal, instance, time)]

    before = [
        *_script(proposal, "provision_command", instance.driver.get("provision_command")),
        *hooks(_BEFORE),
    ]
    before += [check for key in SCRIPTS for check in _script(proposal, key, instance.provisioner.get(key))]
    for time, each in instance.hooks.items():
        if each and time not in (*_BEFORE, *_BETWEEN, *_AFTER):
            proposal.omitted.append(f"the lifecycle hook {time}, which has no node to run on")
    return Commands(before, hooks(_BETWEEN), hooks(_AFTER))


def _hooks(proposal: Proposal, instance: KitchenInstance, time: str) -> Iterator[Check]:
    for written in instance.hooks.get(time, ()):
        hook = mapping(written) or {"local": written}
        if not runs_on(hook, instance.platform):
            continue
        if "local" in hook or not hook.get("remote"):
            command = _brief(str(hook.get("local")))
            proposal.omitted.append(f"the lifecycle hook {time}, which runs on your own machine: {command}")
        else:
            script = f"(\n{hook['remote']}\n) || true" if hook.get("skippable") else hook["remote"]
            yield from _script(proposal, f"the lifecycle hook {time}", script)


def _script(proposal: Proposal, what: str, written: Any) -> list[Check]:
    """A list's commands build on each other, so it is taken whole or not at all."""
    scripts = [text for each in listed(written) if (text := str(each or "").strip())]
    if download := next(filter(_DOWNLOADS.search, "\n".join(scripts).splitlines()), None):
        proposal.omitted.append(f"{what}, as it downloads or installs Salt: {_brief(download.strip())}")
        return []
    if scripts:
        proposal.found.append(f"{what}, which a 'run' check does as root")
    return [{"run": script, "timeout": _SECONDS} for script in scripts]


def _brief(command: str) -> str:
    first, *rest = command.strip().splitlines() or [""]
    return first + " ..." * bool(rest)


def set_up(proposal: Proposal, suite: Suite, data: Sequence[str]) -> SetUp:
    """The formula may undo such a state, so a second highstate that had both would never be quiet.

    `data` has the texts of the pillar, where a requisite may name one too.
    """
    tests = [proposal.existing.folder / name for name in ("test", "tests")]
    paths = {sls: find_sls(suite.states, sls) for sls in suite.names}
    staging = [sls for sls, path in paths.items() if path and any(map(path.is_relative_to, tests))]
    tested = [sls for sls in paths if sls not in staging]
    # A dump of the map's data changes nothing that another state could see.
    real = [suite.names.index(sls) for sls in tested if not sls.endswith("._mapdata")]
    if not staging or not real:
        return SetUp([], [], [], suite.top)
    apart = list(suite.top) == ["*"] and not suite.has_top_file and not _linked(suite, staging, tested, data)
    before = [sls for sls in staging if suite.names.index(sls) < min(real)]
    after = [sls for sls in staging if suite.names.index(sls) > max(real)]
    if not apart or len(before + after) < len(staging):
        proposal.guessed.append(f"that {some(staging)} may change in every run: it only prepares the test")
        return SetUp([], [], staging, suite.top)
    proposal.guessed.append(f"that {some(staging)} only prepares the test, so it is applied once, by itself")
    return SetUp(before, after, [], {"*": tested})


def _linked(suite: Suite, staging: Sequence[str], tested: Sequence[str], data: Sequence[str]) -> bool:
    """Whether either side may name a state of the other, so that they must be in one run."""
    own, others = (follow_includes(suite.states, names).files for names in (staging, tested))
    text = without_jinja("\n".join(map(read, own)))
    names = {*staging, *(name for pattern in _NAMES for name in pattern.findall(text))} - {UNKNOWN}
    # A requisite that names nothing readable may name anything.
    wanted = [name for _, lines in _REQUISITE.findall(text) for name in _ITEM.findall(lines) or [UNKNOWN]]
    if set(own) & set(others) or "extend" in names or not names.issuperset(wanted):
        return True
    kinds = "|".join({"sls", "id", *_MODULE.findall(text)})
    # As in "file: NAME" or "- NAME".
    naming = re.compile(
        rf"""(?m)(\b({kinds})['"]?: +|^\s*- +)['"]?({"|".join(map(re.escape, names))})['"]?\s*($|[,}}\]])"""
    )
    return any(naming.search(other) for other in [*map(read, others), *data])
