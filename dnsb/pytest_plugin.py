"""The `dnsb_lab` fixture. Every pytest run loads this module, so it imports dnsb only when that is used."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from dnsb import testing


def require_docker() -> None:
    """Skips the test where no lab can start. In CI that would hide the tests, so there it fails."""
    from dnsb.core import problems
    from dnsb.targets import engines

    try:
        engines.require()
    except problems.LabError as failure:
        reason = failure.problems[0].message
    else:
        return
    default = os.environ.get("CI", "")
    if os.environ.get("DNSB_REQUIRE_DOCKER", default).lower() in ("1", "true"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="module")
def dnsb_lab(request: pytest.FixtureRequest) -> Iterator[Callable[..., testing.LiveLab]]:
    """`dnsb_lab("lab.yml")` starts a lab and returns when it is ready. It lasts for the test module.

    The path counts from the test file's folder. A lab that was up before is updated, and stays up.
    """
    from dnsb import testing
    from dnsb.core import problems

    require_docker()
    with ExitStack() as cleanup:

        def start(
            path: str | os.PathLike[str], *, keep: bool = False, variant: str | None = None
        ) -> testing.LiveLab:
            try:
                return cleanup.enter_context(
                    testing.started(request.path.parent / path, keep=keep, variant=variant)
                )
            except problems.LabError as failure:
                message = str(failure)
            pytest.fail(message, pytrace=False)

        yield start
