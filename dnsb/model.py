"""The lab's typed model, under the name that outside packages import. `dnsb.api` has these too."""

from dnsb.core.files import FOLDER, Effect, File, Tree
from dnsb.core.model import Edge, EdgeKind, Image, Lab, Mirror, Service

__all__ = ["FOLDER", "Edge", "EdgeKind", "Effect", "File", "Image", "Lab", "Mirror", "Service", "Tree"]
