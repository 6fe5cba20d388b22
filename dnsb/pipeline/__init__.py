"""From a lab file to its output. `stages` lists the twelve stages; `build` adds the last, which writes.

Nothing is imported here up front, so that a skipped rebuild loads none of the stages.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from dnsb.pipeline.options import Options
from dnsb.problems import LabError

if TYPE_CHECKING:
    from dnsb.pipeline.run import Compiled

# Each is the module of this package that holds the stage, and the function in it.
STAGES = {
    "load": ("load", "load"),  # YAML -> values that know their place
    "include": ("include", "include"),  # merge the included files
    "setup": ("scripts", "setup"),  # scripts that shape the lab
    "images": ("images", "define"),  # `images:` -> image objects
    "refs": ("refs", "resolve"),  # roles, inheritance, `count`
    "addresses": ("addresses", "plan"),  # the IPv4 plan
    "variables": ("variables", "fill"),  # ${var} and $<var>
    "topology": ("topology", "connect"),  # typed services, and the edges between them
    "modify": ("modify", "modify"),  # scripts that edit the resolved lab; stages 4 to 8 again
    "generate": ("generate", "generate"),  # Dockerfiles, configs and Compose, in memory
    "restrict": ("scripts", "restrict"),  # scripts that may refuse the lab
    # Stage 12, the cache, is `build.build_lab`: it writes what differs, then runs `post` scripts.
}


def compile_lab(path: Path, options: Options | None = None, until: str = "restrict") -> Compiled:
    """Runs the stages up to and including `until`. Writes nothing."""
    from importlib import import_module

    from dnsb.pipeline.run import Compiled
    from dnsb.pipeline.typos import with_lookalike

    run = Compiled(path, options or Options())
    try:
        with run.problems.collect():
            for name, (module, function) in STAGES.items():
                getattr(import_module(f"dnsb.pipeline.{module}"), function)(run)
                run.history[name] = run.doc
                if name == until:
                    break
    finally:
        run.close()
    if run.problems.errors:
        raise LabError(map(with_lookalike, run.problems))
    return run
