"""Where a lab runs. Only this package knows Compose and Docker.

The rest of dnsb uses the names here, in `generate` and in `engines`. They are apart so that a build does not
load Docker's SDK, and a command after a skipped build does not load the generator.
"""

from dnsb.targets.compose.project import RESERVED, START_COMMAND, has_machines, project_name

__all__ = ["RESERVED", "START_COMMAND", "has_machines", "project_name"]
