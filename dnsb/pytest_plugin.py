"""The `dnsb_lab` fixture. Every pytest run loads this module, so it imports dnsb only when that is used."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from dnsb.testing import Lab


def require_docker() -> None:
    """Skips the test where no lab can start. In CI that would hide the tests, so there it fails."""
    from dnsb.problems import LabError
    from dnsb.runtime.compose import find_compose
    from dnsb.runtime.engine import connect

    try:
        connect().close()
        find_compose()
    except LabError as failure:
        reason = failure.problems[0].message
    else:
        return
    default = os.environ.get("CI", "")
    if os.environ.get("DNSB_REQUIRE_DOCKER", default).lower() in ("1", "true"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="module")
def dnsb_lab(request: pytest.FixtureRequest) -> Iterator[Callable[..., Lab]]:
    """`dnsb_lab("lab.yml")` starts a lab and returns when it is ready. It lasts for the test module.

    The path counts from the test file's folder. A lab that was up before is updated, and stays up.
    """
    require_docker()

    from dnsb.pipeline.options import Options
    from dnsb.problems import LabError
    from dnsb.testing import Lab

    with ExitStack() as cleanup:

        def start(path: str | os.PathLike[str], *, keep: bool = False) -> Lab:
            try:
                lab = Lab(request.path.parent / path, Options())
                cleanup.enter_context(lab.running.borrowed(keep=keep))
                lab.running.up()
                return lab
            except LabError as failure:
                message = str(failure)
            pytest.fail(message, pytrace=False)

        yield start
