"""One YAML file becomes a Docker Compose lab of real DNS, Salt and Puppet servers.

The public API is `build`, `validate` and `LabError`. All else in this package may change.
"""

from __future__ import annotations

from dnsb.version import __version__ as __version__

__all__ = ["LabError", "build", "validate"]

# `typing` and `pathlib` are not imported: they would double the time of `dnsb --help`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path

    from dnsb.problems import LabError


def build(lab: str | Path, *, output: str | Path | None = None, force: bool = False) -> Path:
    """Generates the lab's Compose project, and returns its folder. Raises `LabError`."""
    from pathlib import Path

    from dnsb.pipeline.build import build_lab
    from dnsb.pipeline.options import Options

    return build_lab(Path(lab), Options(output=Path(output) if output else None, force=force)).project


def validate(lab: str | Path) -> list[str]:
    """Runs every stage, writes nothing, and returns the warnings as printed. Raises `LabError`."""
    from pathlib import Path

    from dnsb.pipeline import compile_lab

    return [warning.render() for warning in compile_lab(Path(lab)).warnings]


def __getattr__(name: str) -> object:
    if name == "LabError":
        from dnsb.problems import LabError

        return LabError
    raise AttributeError(f"module 'dnsb' has no attribute '{name}'")
