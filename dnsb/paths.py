"""Where the shipped templates and resources are, in a wheel or in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# An editable install has no `_data`: the folders are then beside the package.
_DATA = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parent
TEMPLATES = _DATA / "templates"
RESOURCES = _DATA / "resources"
EXAMPLES = _DATA / "examples"
