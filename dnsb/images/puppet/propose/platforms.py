"""The systems that a module names, as Litmus and Beaker find them, and those that its lab runs."""

from __future__ import annotations

from collections.abc import Iterator
from glob import escape
from pathlib import Path
from typing import Any

from dnsb.core.inputs import Inputs
from dnsb.core.problems import LabError
from dnsb.core.words import some
from dnsb.images.platforms.debian import BOOKWORM, TRIXIE
from dnsb.images.platforms.releases import NOBLE, RELEASES, default_release, release_named
from dnsb.images.puppet.module import Metadata
from dnsb.images.puppet.propose.proposal import VERSIONS, PuppetProposal
from dnsb.images.puppet.propose.settings import mapping, read_settings
from dnsb.images.puppet.versions import satisfies

# The series of Puppet that each release packages. Ubuntu 22.04 has only Puppet 5.
SERIES = {BOOKWORM: "7", TRIXIE: "8", NOBLE: "8"}
# The defaults of Puppet 8 that refuse code which Puppet 7 accepts.
_AS_STRICT_AS_8 = {"strict": "error", "strict_variables": True, "include_legacy_facts": False}
_NODESETS = "spec/acceptance/nodesets"
# What a nodeset does to a host, beyond choosing its system.
_HOST_SETUP = ("docker_image_commands", "dockerfile", "docker_env", "mount_folders")


def title(release: str) -> str:
    return release.replace(":", " ").capitalize()


class Platforms:
    def __init__(self, folder: Path, said: Metadata | None, proposal: PuppetProposal, inputs: Inputs) -> None:
        self._folder, self._said, self._proposal, self._inputs = folder, said, proposal, inputs
        supported = [
            f"{system} {release}".strip()
            for system, releases in (said.systems.items() if said else ())
            for release in releases or [""]
        ]
        names = [*supported, *self._of_litmus(), *self._of_beaker()]
        self._named = list(dict.fromkeys(filter(None, map(release_named, names))))
        others = [name for name in supported or names if not release_named(name)]
        self._others = list(dict.fromkeys(name.partition(" ")[0] for name in others))
        # The tools' own CI goes by metadata.json. Their other files are often older.
        debian = [each for each in map(release_named, supported) if each and each.startswith("debian")]
        self._debian = debian or [release for release in self._named if release.startswith("debian")]

    def first(self) -> str:
        """A release of Debian that it names; of two, one whose Puppet it takes."""
        named = [release for release in self._debian if release in SERIES]
        if self._needs_8() and (TRIXIE in named or not named):
            return TRIXIE
        return default_release(self._debian)

    def chosen(self, first: str) -> list[str]:
        """The lab's releases. Says what it makes of all others, and of the version of Puppet."""
        proposal = self._proposal
        # Where Debian 13 was chosen for its modules, those of Debian 12 would not do.
        unfit = [BOOKWORM] if first != self.first() else []
        more = [each for each in SERIES if each in self._named and each not in (first, *unfit)]
        releases = [first, *(more if proposal.existing.all_platforms else ())]
        if first in self._named or "debian" in self._named:
            proposal.found.append(f"it names {title(first)}, which has Puppet {SERIES[first]}")
        elif self._named or self._others:
            named = some([title(release) for release in self._debian]) or "no Debian"
            proposal.guessed.append(f"a node of {title(first)}, though it names {named}")
        for series in dict.fromkeys(SERIES[release] for release in releases):
            self._check_series(series)
        left = [each for each in self._named if each not in (first, *more, "debian")]
        for names, why in (
            ([each for each in more if each not in releases], "add --all-platforms"),
            ([each for each in left if each in unfit], "its packages lack the modules that are asked for"),
            ([each for each in left if each in RELEASES and each not in SERIES], "it has no Puppet 7 or 8"),
        ):
            if names:
                proposal.omitted.append(f"{some([title(name) for name in names])}: {why}")
        if lacking := [*(title(each) for each in left if each not in RELEASES), *self._others]:
            proposal.omitted.append(f"the systems that dnsb lacks: {some(lacking, 20)}")
        return releases

    def _admits(self, version: str) -> bool:
        asked = self._said.puppet if self._said else ()
        return not asked or any(satisfies(version, requirement.versions) for requirement in asked)

    def _needs_8(self) -> bool:
        return not self._admits(VERSIONS["7"]) and any(self._admits(f"8.{minor}.0") for minor in range(100))

    def _check_series(self, series: str) -> None:
        if self._said is None or self._admits(VERSIONS[series]):
            return
        asked = " or ".join(requirement.in_full() for requirement in self._said.puppet)
        strict = ""
        if series == "7" and self._needs_8():
            self._proposal.server["config"] = _AS_STRICT_AS_8
            strict = ", set as strict as Puppet 8,"
        self._proposal.guessed.append(
            f"that Debian's Puppet {VERSIONS[series]}{strict} will do, though it asks for {asked}"
        )

    def _read(self, path: Path) -> dict[str, Any]:
        """The tools read such a file only when asked to, so a broken one may have lain there for years."""
        try:
            return read_settings(path, self._inputs)
        except LabError as failure:
            self._proposal.omitted += (f"{problem.pos}, as {problem.message}" for problem in failure.problems)
            return {}

    def _of_litmus(self) -> Iterator[str]:
        for key, entry in self._read(self._folder / "provision.yaml").items():
            images = mapping(entry).get("images")
            # A mapping gives the hosts of one test, by role.
            if isinstance(images, dict):
                self._proposal.omitted.append(f"the several hosts of '{key}' in provision.yaml")
            elif isinstance(images, list):
                yield from map(str, images)
            if given := [name for name in ("vars", "params") if mapping(entry).get(name)]:
                self._proposal.omitted.append(f"the {' and '.join(given)} of '{key}' in provision.yaml")

    def _of_beaker(self) -> Iterator[str]:
        top = escape(str(self._folder / _NODESETS))
        several, prepared = [], []
        for match in (*self._inputs.glob(f"{top}/*.y*ml"), *self._inputs.glob(f"{top}/*/*.y*ml")):
            path = Path(match)
            hosts = [mapping(host) for host in mapping(self._read(path).get("HOSTS")).values()]
            platforms = [str(host["platform"]) for host in hosts if host.get("platform")]
            yield from platforms
            if len(hosts) > 1:
                several.append(path.name)
            elif any(map(release_named, platforms)) and any(key in hosts[0] for key in _HOST_SETUP):
                prepared.append(path.name)
        if several:
            self._proposal.omitted.append(f"the nodesets with several hosts: {some(several)}")
        if prepared:
            self._proposal.omitted.append(f"how these nodesets prepare their image: {some(prepared)}")
