"""A lab in a git repository, for the tests of `dnsb diff`."""

from __future__ import annotations

import json
import re
import subprocess
from pathlib import Path
from textwrap import dedent

from tests.live.helpers import run_dnsb


class Checkout:
    """Commits what is in the lab's folder as `main`."""

    def __init__(self, lab: Path) -> None:
        self.lab, self.folder = lab, lab.parent
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message=first")

    def git(self, *arguments: str) -> str:
        who = ["-c", "user.name=Test", "-c", "user.email=test@lab.test", "-c", "commit.gpgSign=false"]
        argv = ["git", "-C", self.folder, *who, *arguments]
        return subprocess.run(argv, check=True, capture_output=True, text=True).stdout

    def write(self, name: str, text: str | bytes) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(dedent(text).encode() if isinstance(text, str) else text)

    def edit(self, name: str, old: str, new: str) -> None:
        text = (self.folder / name).read_text()
        assert old in text, f"{old!r} is not in {name}"
        (self.folder / name).write_text(text.replace(old, new))

    def restore(self) -> None:
        self.git("reset", "--quiet", "--hard")
        self.git("clean", "--quiet", "--force", "-d")

    def files(self) -> dict[Path, bytes]:
        """All of them, with git's own and dnsb's output."""
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def diff(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return run_dnsb("diff", "lab.yml", *arguments, "--against", "main", cwd=self.folder)

    def json(self, *arguments: str) -> tuple[dict, str]:
        """The result, and all that was printed."""
        done = self.diff(*arguments, "--json", "--exit-code")
        assert done.returncode == 1, done.stderr
        return json.loads(done.stdout), done.stdout + done.stderr

    def printed(self, status: int, *command: str) -> str:
        """All that a command prints, and for `test` all of its reports."""
        reports = ["--junit=junit.xml", "--html=report.html", "--events=events.jsonl"] * (
            command[0] == "test"
        )
        done = run_dnsb(*command, *reports, cwd=self.folder)
        assert done.returncode == status, done.stdout + done.stderr
        written = [(self.folder / report.partition("=")[2]).read_text() for report in reports]
        return "\n".join([done.stdout, done.stderr, *written])


def planted(text: str) -> set[str]:
    """The marked secrets in a text."""
    return set(re.findall(r"PLANTED-[a-z]+|(?:gpg|eyaml)-(?:one|two)", text))


def pairs(changes: dict) -> dict:
    return {key: (change["from"], change["to"]) for key, change in changes.items()}
