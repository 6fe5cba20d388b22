"""One YAML file becomes a Docker Compose lab of real DNS, Salt and Puppet servers.

`build`, `validate` and `LabError` are for programs that use dnsb. `dnsb.api` is for packages that add to it.
"""

from dnsb.core import lazy
from dnsb.version import __version__ as __version__

__all__ = ["LabError", "build", "validate"]

# `typing` is not imported: `dnsb --help` comes through here.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from dnsb.api import LabError, build, validate
else:
    __getattr__ = lazy.table({name: f"dnsb.api:{name}" for name in __all__})
