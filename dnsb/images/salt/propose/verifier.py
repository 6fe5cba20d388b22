"""Where an instance's verifier finds its tests."""

from __future__ import annotations

import glob
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dnsb.core.values import listed
from dnsb.images.salt.propose.kitchen import KitchenInstance
from dnsb.images.salt.propose.reading import files_below, mapping, read, subfolders
from dnsb.interfaces.proposal import Proposal

# The verifier's keys that are read here.
KEYS = (
    "inspec_tests", "controls", "inputs", "attributes", "input_files", "attrs", "test_base_path", "patterns",
    "default_pattern", "command", "remote_exec",
)  # fmt: skip
# With one of these in a suite's folder, kitchen-inspec looks only in `inspec`.
_FRAMEWORKS = ("inspec", "serverspec", "bats", "pester", "rspec", "cucumber", "minitest", "bash")
_NO_TESTS = ("data", "data_bags", "environments", "nodes", "roles")
_RUNNABLE = ("serverspec", "inspec", "testinfra", "goss")
_TOOLS = ("pytest", "py.test", "testinfra", "goss", "inspec", "cinc-auditor", "rspec")
# Their values may be paths that are no tests.
_OPTIONS = re.compile(
    r"-[cIor]|--(junit-?xml|html|ssh-config|ssh-identity-file|rootdir|ignore|vars|out|require|input-file)"
)
_SERVICES = re.compile(r"\b(systemd_)?service\b\s*[(:'\"]|\bsystemctl\b|\bService\(")


class Tests:
    def __init__(self, proposal: Proposal, instance: KitchenInstance, file: str) -> None:
        self._proposal, self._instance, self._file = proposal, instance, file
        self._folder, self._given = proposal.existing.folder, instance.verifier
        self._base = self._folder / str(self._given.get("test_base_path") or "test/integration")
        # The lab's checks, without their node.
        self.checks: list[dict[str, Any]] = []
        name = str(self._given.get("name") or "busser")
        finders = {"inspec": self._inspec, "cinc_auditor": self._inspec, "shell": self._shell}
        finders |= {"busser": self._busser, "serverspec": self._serverspec, "goss": self._busser}
        if name not in (*finders, "dummy"):
            self._lack(f"its verifier '{name}'")
        self.paths = list(dict.fromkeys(path.resolve() for path in finders.get(name, tuple)()))
        if self.paths:
            spelled = [proposal.existing.spell(path) for path in self.paths]
            self.checks.append({"verify": spelled[0] if len(spelled) == 1 else spelled})
            self.checks[-1] |= self._inspec_keys()
            proposal.found.append(f"the tests in {', '.join(map(proposal.show, self.paths))}")
        elif not self.checks:
            proposal.found.append(f"no tests to run for the suite '{instance.suite}'")
        # The check stays, so that the lab fails as Kitchen does.
        proposal.missing += (
            f"the tests {proposal.show(path)}, which {file} names: add them, or remove their check"
            for path in self.paths
            if not path.exists()
        )

    def texts(self) -> dict[Path, str]:
        kinds = (".rb", ".py", ".yml", ".yaml")
        files = (
            each for path in self.paths for each in ([path] if path.is_file() else files_below(path, *kinds))
        )
        return {path: read(path) for path in files}

    def systemd_need(self) -> str | None:
        """Every verifier asks systemd about a Debian host's services."""
        for path, text in self.texts().items():
            for number, line in enumerate(text.splitlines(), 1):
                if _SERVICES.search(line.partition("#")[0]):
                    return f"{self._proposal.show(path)}:{number} tests a service"
        return None

    def note_stored_results(self, release: str) -> None:
        """Tests may compare with a file for each release, and have none for one that only stands in."""
        named = release.replace(":", "-").partition(".")[0]
        for path in self.paths:
            files = files_below(path, ".yaml", ".yml", ".json") if path.is_dir() else ()
            stored = [each for each in files if re.fullmatch(r"(debian|ubuntu)-[\d.]+", each.stem)]
            if stored and not any(each.stem.startswith(named) for each in stored):
                wanted = self._proposal.show(stored[0].with_stem(named))
                self._proposal.missing.append(
                    f"{wanted}, as the tests have such a file for other releases: add it"
                )

    def _lack(self, what: str) -> None:
        self._proposal.missing.append(
            f"tests of the suite '{self._instance.suite}', as dnsb cannot run {what}: "
            "add a 'verify' or 'run' check"
        )

    def _inspec_keys(self) -> dict[str, Any]:
        """The older name of a key wins, as in kitchen-inspec."""
        given, spell = self._given, self._proposal.existing.spell
        files = listed(given.get("attrs") or given.get("input_files"))
        keys = {
            "controls": [str(name) for name in listed(given.get("controls"))],
            "inputs": mapping(given.get("attributes") or given.get("inputs")),
            "input_files": [spell(self._folder / str(name)) for name in files],
        }
        return {key: value for key, value in keys.items() if value}

    def _inspec(self) -> Iterator[Path]:
        recipes = self._folder / "test/recipes"
        own = (recipes if recipes.is_dir() else self._base) / self._instance.suite
        if any((own / name).exists() for name in _FRAMEWORKS):
            others = [self._proposal.show(own / name) for name in _FRAMEWORKS[1:] if (own / name).exists()]
            self._proposal.omitted += (f"{name}, which kitchen-inspec does not run either" for name in others)
            own /= "inspec"
        if own.is_dir() and any(files_below(own, ".rb", "inspec.yml")):
            yield own
        for entry in listed(self._given.get("inspec_tests")):
            if isinstance(entry, dict) and "path" in entry:
                yield self._folder / str(entry["path"])
            elif isinstance(entry, str) and "://" not in entry:
                yield self._folder / entry
            else:
                self._lack(f"the remote profile {' '.join(map(str, mapping(entry).values())) or entry}")

    def _busser(self) -> Iterator[Path]:
        for folder in subfolders(self._base / self._instance.suite):
            if folder.name == "goss":
                yield from files_below(folder, ".yml", ".yaml", ".json")
            elif folder.name in _RUNNABLE:
                yield folder
            elif folder.name not in _NO_TESTS:
                self._lack(self._proposal.show(folder))

    def _serverspec(self) -> Iterator[Path]:
        patterns = [] if self._given.get("default_pattern") else listed(self._given.get("patterns"))
        if not patterns and (own := self._base / self._instance.suite / "serverspec").is_dir():
            yield own
        for pattern in patterns:
            # The verifier copies the suites to the node, and a pattern may name them there.
            relative = re.sub(r"^/tmp/kitchen/", "", str(pattern))
            relative = re.sub(
                r"^/tmp/verifier/suites/", f"test/integration/{self._instance.suite}/", relative
            )
            yield from self._matches(relative) or [self._folder / relative]

    def _matches(self, pattern: str) -> list[Path]:
        return [
            self._folder / name for name in sorted(glob.glob(pattern, root_dir=self._folder, recursive=True))
        ]

    def _shell(self) -> Iterator[Path]:
        command = str(self._given.get("command") or "true").strip()
        known = {"SUITE": self._instance.suite, "PLATFORM": self._instance.platform}
        filled = re.sub(r"\$\{?KITCHEN_(SUITE|PLATFORM)\b\}?", lambda match: known[match[1]], command)
        if paths := list(self._named_by(filled)):
            self._proposal.omitted.append(f"all but the paths of tests in the verifier's command: {command}")
            yield from paths
        elif self._given.get("remote_exec"):
            self.checks.append({"run": command})
        elif command != "true":
            self._lack(f"its verifier's command ({command})")

    def _named_by(self, command: str) -> Iterator[Path]:
        """The tests that a command gives a tool which `verify` stands in for."""
        lexer = shlex.shlex(
            command.replace("\\\n", " ").replace("\n", " ; "), posix=True, punctuation_chars=True
        )
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:
            return
        tool, folder = "", ""
        for before, word in zip(["", *words], words, strict=False):
            if word in (";", "&&", "||", "|", ">", ">>"):
                tool = ""
            elif before == "cd":
                folder = f"{folder}{word}/"
            elif not tool:
                tool = word if Path(word).name in _TOOLS else ""
            elif not _OPTIONS.fullmatch(before) and not (path := word.removeprefix("--gossfile=")).startswith(
                "-"
            ):
                path = re.sub(r"^/tmp/kitchen/|::.*", "", path)
                matches = self._matches(folder + path) if not path.startswith("/") else []
                is_named = "/" in path and ":" not in path and not path.startswith(("/", "$"))
                yield from matches or [self._folder / folder / path] * is_named
