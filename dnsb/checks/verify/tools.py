"""The frameworks come from images of their own, and are lent to a node for one run.

Each brings its C library and its loader, so one image serves every node, whatever that has installed.
"""

from __future__ import annotations

import base64
import gzip
import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from dnsb.checks.verify.suites import VerifySuite
from dnsb.core.container import Recipe
from dnsb.core.files import FOLDER, File, archive_of
from dnsb.core.model import Image, Mirror
from dnsb.core.problems import LabError, error
from dnsb.images.base import Software
from dnsb.images.platforms.debian import BOOKWORM
from dnsb.runtime.base import Result, idle_helper

if TYPE_CHECKING:
    from dnsb.context import Context
    from dnsb.runtime.running import RunningLab

TOOL_OF = {"inspec": "serverspec", "rspec": "serverspec", "testinfra": "testinfra", "goss": "goss"}
# The tests lie below this folder, at the paths that they have on the user's machine.
_PROJECT = "project"
# Takes the first place from which programs may run, as a node may be hardened or read-only.
_UNPACK = """
for place in /run /var/tmp /tmp /dev/shm; do
    home=$(mktemp -d "$place/.dnsb-XXXXXX" 2>/dev/null) || continue
    if : > "$home/try" && chmod +x "$home/try" && "$home/try" 2>/dev/null; then
        tar -xof - -C "$home" && echo "$home" && exit
        rm -rf "$home"; exit 1
    fi
    rm -rf "$home"
done
echo 'programs cannot be run from /run, /var/tmp, /tmp or /dev/shm' >&2; exit 1
"""
_archives: dict[str, bytes] = {}
_fetching = threading.Lock()


class _Verifiers(Software):
    name = "verify"


_VERIFIERS = _Verifiers()


def recipe(tool: str, mirror: Mirror, context: Context) -> Recipe:
    files = _VERIFIERS.build_context(Image(tool, tool, mirror=mirror), context, base=BOOKWORM, tool=tool)
    return Recipe(tool, None, files, None, mirror.network and str(mirror.network))


class Lent:
    """A tool and a suite's files, in a private folder of a node."""

    def __init__(self, running: RunningLab, node: str, home: str) -> None:
        self._running, self._node, self._home = running, node, home

    def path(self, on_host: object) -> str:
        return f"{self._home}/{_PROJECT}{on_host}"

    def on_host(self, text: str) -> str:
        """With the user's own paths."""
        return text.replace(self.path(""), "")

    def run(self, argv: Sequence[str], folder: object, seconds: float) -> Result:
        start = ["sh", f"{self._home}/runner/start", self._home, self.path(folder)]
        return self._running.exec(self._node, [*start, *argv], timeout=seconds)

    def results(self) -> str:
        return self._running.exec(self._node, ["cat", f"{self._home}/results"], timeout=60).stdout


@contextmanager
def lent(running: RunningLab, node: str, suite: VerifySuite, job: Mapping[str, Any]) -> Iterator[Lent]:
    runner = running.context.inputs.tree(_VERIFIERS.templates / "runner")
    files = {
        **{f"runner/{name}": file for name, file in runner.items()},
        f"{_PROJECT}{suite.root}/": FOLDER,
        **{f"{_PROJECT}{name}": file for name, file in suite.files.items()},
        "job.json": File(json.dumps(job).encode()),
    }
    # A test may look for files that anyone can write.
    files = {name: File(file.data, file.mode & 0o755) for name, file in files.items()}
    archive = _archive(running, node, TOOL_OF[suite.framework]) + archive_of(files)
    done = running.exec(node, ["sh", "-c", _UNPACK], stdin=archive, timeout=300)
    if done.code:
        raise error(f"cannot put the tests into '{node}': {done.output.strip()}")
    home = done.stdout.strip()
    try:
        yield Lent(running, node, home)
    finally:
        # A test may have stopped the node.
        with suppress(LabError):
            running.exec(node, ["rm", "-rf", home], timeout=60)


def _archive(running: RunningLab, node: str, tool: str) -> bytes:
    wanted = running.blueprint.wanted
    tag = wanted.tools[tool]
    with _fetching:
        if tag not in _archives:
            running.runtime.build(wanted._replace(images={tag: wanted.images[tag]}))
            with idle_helper(running.runtime, "tool", tag, running.running(node), 300) as helper:
                read = running.runtime.exec(helper, ["cat", "/tools.base64"], timeout=300)
            if read.code:
                raise error(f"cannot read {tool} from the image {tag}: {read.stderr.strip()}")
            _archives[tag] = gzip.decompress(base64.b64decode(read.stdout))
        return _archives[tag]
