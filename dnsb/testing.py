"""A running lab, as the `dnsb_lab` pytest fixture hands it to a test."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dnsb.checks.steps import check_steps, require_checks, run_steps
from dnsb.core.events import CheckResult
from dnsb.core.options import Options
from dnsb.core.secrets import SECRETS
from dnsb.images.dns.query import compare
from dnsb.images.dns.query.dig import query
from dnsb.images.dns.query.questions import question
from dnsb.images.dns.query.reply import Reply
from dnsb.images.refused import require_zones
from dnsb.runtime import links
from dnsb.runtime.base import Result
from dnsb.runtime.running import RunningLab
from dnsb.runtime.update import Changes
from dnsb.workflow import Workflow


@contextmanager
def started(path: Path, *, keep: bool = False, variant: str | None = None) -> Iterator[LiveLab]:
    workflow = Workflow(path, Options(variant=variant))
    with workflow.borrowed(keep=keep, judged=True) as running:
        require_zones(running)
        yield LiveLab(path, workflow, running)


def _globs(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


class LiveLab:
    def __init__(self, path: Path, workflow: Workflow, running: RunningLab) -> None:
        self.path = path
        self._workflow = workflow
        self.running = running

    def update(self, *, keep_caches: bool = False) -> Changes:
        """Builds the lab file again, and returns when the containers have caught up."""
        self.running = self._workflow.open()
        self.running.keep_caches = keep_caches
        self._workflow.up(self.running, judged=True)
        require_zones(self.running)
        return self.running.changes

    def reset(self, *nodes: str) -> None:
        """Gives these services, or all, a fresh disk, and returns when they are ready."""
        self.running.reset(nodes)

    def run(
        self,
        node: str,
        command: str | Sequence[str],
        *,
        stdin: bytes | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Runs a shell command, or a list of arguments, in a service."""
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        return self.running.exec(node, argv, stdin=stdin, timeout=timeout)

    def dig(self, name: str, type: str = "A", *, via: str, **switches: Any) -> Reply:
        """Asks the service `via`. The switches are the keyword arguments of `query`."""
        return query(self.running, via, name, type, **switches)

    def compare(
        self, *questions: str, via: str | Sequence[str] = (), **switches: Any
    ) -> list[compare.Comparison]:
        """Puts each "NAME [TYPE]" to the servers of `via`, or to every resolver."""
        asked = [question(*text.split(maxsplit=1)) for text in questions]
        return compare.compare(self.running, compare.resolvers(self.running, _globs(via)), asked, **switches)

    def flush(self, *nodes: str) -> list[str]:
        """Empties the caches of these resolvers, or of all."""
        return self.running.flush(nodes)

    def link(
        self,
        node: str,
        *,
        delay: str | None = None,
        jitter: str | None = None,
        loss: str | None = None,
        rate: str | None = None,
        cut: str | Sequence[str] = (),
        clear: bool = False,
    ) -> None:
        """As `dnsb link`, with values such as "200ms" and "30%". `node` and `cut` may name subnets."""
        measures = {"delay": delay, "jitter": jitter, "loss": loss, "rate": rate}
        self.running.link([node], links.LinkChange(measures, _globs(cut), clear))

    def links(self) -> dict[str, dict[str, Any]]:
        """What is in force, by service or subnet."""
        return {name: link.as_data() for name, link in links.in_force(self.running).items()}

    def address(self, node: str, *, ipv6: bool = False) -> str | None:
        name = self.running.running(node).service
        if ipv6:
            return self.running.lab.service(name).ip6
        instance = self.running.instances()[name]
        return instance.subnet_address or instance.address

    def logs(self, node: str, tail: int | None = None) -> str:
        return self.running.logs(node, tail)

    def check(self) -> list[CheckResult]:
        """Runs the lab's own `checks:`, and fails the test if one of them fails."""
        __tracebackhide__ = True
        require_checks(self.running.lab)
        results = run_steps(check_steps(self.running.lab), self.running)
        if failed := [f"{result.name}\n{result.account}" for result in results if not result.ok]:
            raise AssertionError(SECRETS.hide("\n\n".join(failed)))
        return results
