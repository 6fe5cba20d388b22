"""A software's probe as a Compose healthcheck."""

from __future__ import annotations

from typing import Any

# /dev/shm is empty at each start, so these marks mean "since it started".
_MARKS = "/dev/shm/.dnsb"
_REST_SECONDS = 30
_PROBE_SECONDS = 30


def healthcheck(probe: str, start_seconds: int, *, adjusted: bool) -> dict[str, Any]:
    """The first probe waits for the server by itself, unless the healthcheck is `adjusted`.

    Since Engine 27, a `start_period` slows the probes to one in 5 s, and Compose refuses the remedy,
    `start_interval`, on older engines.
    """
    if adjusted:
        test, timing = steady(probe), {"start_period": f"{start_seconds}s"}
    else:
        test, timing = patient(probe, start_seconds), {}
    seconds = max(_REST_SECONDS, 0 if adjusted else start_seconds) + _PROBE_SECONDS
    return {"test": ["CMD-SHELL", test], "interval": "1s", "timeout": f"{seconds}s", "retries": 5, **timing}


def steady(probe: str, marks: str = _MARKS) -> str:
    """Once the probe has passed, it rests before each: they are costly, as any `docker exec` is."""
    return f"{_rest(marks)}; ({probe}) && : >{marks}-ready"


def patient(probe: str, seconds: int, marks: str = _MARKS) -> str:
    first = f"[ -e {marks}-begun ] || {{ : >{marks}-begun; end=$(($(date +%s) + {seconds})); }}"
    tries = f"until ({probe}); do [ $(date +%s) -lt $end ] || exit 1; sleep 1; done"
    return f"end=0; {first}; {_rest(marks)}; {tries}; : >{marks}-ready"


def _rest(marks: str) -> str:
    return f"[ ! -e {marks}-ready ] || {{ sleep {_REST_SECONDS}; rm {marks}-ready; }}"
