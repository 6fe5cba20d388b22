"""One YAML file becomes a Docker Compose lab of real DNS, Salt and Puppet servers.

`build`, `validate` and `LabError` are for programs that use dnsb. `dnsb.api` is for packages that add to it.
"""

from dnsb.version import __version__ as __version__

__all__ = ["LabError", "build", "validate"]

# `typing` is not imported: `dnsb --help` comes through here.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from dnsb.api import LabError, build, validate
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        from dnsb import api

        return getattr(api, name)
