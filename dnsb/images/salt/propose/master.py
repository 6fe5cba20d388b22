"""A state tree's own settings for its master: those that the lab takes, and those that it names."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dnsb.core.problems import LabError
from dnsb.core.values import listed
from dnsb.core.words import some
from dnsb.images.salt.propose.reading import files_below, loose_mapping, mapping, parse, read
from dnsb.images.salt.sources import UNKNOWN
from dnsb.interfaces.proposal import Proposal

# They shape what is rendered or run, and name nothing outside the lab.
_CARRIED = re.compile(
    r"nodegroups|renderer(_\w+list)?|jinja_\w+|yaml_utf8|allow_undefined|failhard|peer(_run)?|mine_get"
    r"|decrypt_pillar\w*|file_ignore_\w+|fileserver_(follow|ignore)\w+|hash_type|use_superseded|features"
    r"|pillar_(merge_lists|source_merging_strategy|includes_override_sls|opts|raise_on_missing)"
    r"|pillarenv_from_saltenv|top_file_merging_strategy|env_order|default_top"
    r"|state_(auto_order|aggregate|events|top_saltenv)"
)
# The lab's `states` and `pillar` come from these.
_ROOTS = ("file_roots", "pillar_roots")


def read_settings(proposal: Proposal, files: Sequence[Path], pillar: Path | None) -> dict[str, Any]:
    """A later file's key replaces an earlier one's, as `master.d` does with `master`."""
    settings: dict[str, Any] = {}
    for path in files:
        try:
            settings |= mapping(parse(read(path), path))
        except LabError:
            proposal.missing.append(
                f"the settings in {proposal.show(path)}, which is no plain YAML: put them under 'salt.config'"
            )
    # A master that Salt itself sets up has its settings in the pillar.
    for path in files_below(pillar, ".sls") if pillar else ():
        if "nodegroups" in (text := read(path)) or re.search(r"(?m)^salt:", text):
            data = loose_mapping(path, template=True)
            managed = {"nodegroups": groups} if (groups := next(_nodegroups(data), None)) else {}
            managed |= mapping(mapping(data.get("salt")).get("master"))
            if new := {key: value for key, value in managed.items() if key not in settings}:
                proposal.guessed.append(f"that the master has the {some(list(new))} of {proposal.show(path)}")
                settings |= new
    return settings


def _nodegroups(data: Any) -> Iterator[dict[str, Any]]:
    for key, value in mapping(data).items():
        yield from [value] if key == "nodegroups" and mapping(value) else _nodegroups(value)


def carried(proposal: Proposal, settings: dict[str, Any]) -> dict[str, Any]:
    """The master's `salt.config`. All that it leaves out is named."""
    given = {key: value for key, value in settings.items() if value is not None and key not in _ROOTS}
    config = {
        key: value
        for key, value in given.items()
        if (_CARRIED.fullmatch(key) or (key == "reactor" and _all_served(value)))
        and UNKNOWN not in str(value)
    }
    if config:
        proposal.found.append(f"the master's settings {some(list(config))}")
    for key in ("ext_pillar", "master_tops"):
        if names := [name for entry in listed(given.pop(key, None)) for name in mapping(entry)]:
            proposal.missing.append(
                f"the data of the master's {key} ({some(names)}): set it under 'salt.config', "
                "and put its files in with 'volumes'"
            )
    for key in ("gitfs_remotes", "hgfs_remotes", "svnfs_remotes"):
        if remotes := listed(given.pop(key, None)):
            urls = [next(iter(mapping(remote)), str(remote)) for remote in remotes]
            proposal.missing.append(f"the states of the master's {key} ({some(urls)}): add them to 'states'")
    if others := [key for key in given if key not in config]:
        proposal.omitted.append(f"the master's settings {', '.join(others)}: 'salt.config' can take them")
    return config


def _all_served(reactor: Any) -> bool:
    paths = (path for entry in listed(reactor) for paths in mapping(entry).values() for path in listed(paths))
    return all(str(path).startswith("salt://") for path in paths)
