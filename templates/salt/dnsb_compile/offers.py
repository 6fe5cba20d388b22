"""Which of Salt's module files may take a name, on some system. `pkg` is in aptpkg.py, yumpkg.py and more."""

import functools
import re
from pathlib import Path

_VIRTUAL = re.compile(r"^def __virtual__\(.*\n((?:[ \t].*\n|\n)*)", re.MULTILINE)
_DECLARED = re.compile(r"""^__virtualname__ *= *["'](\w+)""", re.MULTILINE)
_ALIASES = re.compile(r"^__virtual_aliases__ *=(.*)", re.MULTILINE)
_RETURNED = re.compile(r"""\breturn \(?\s*["'](\w+)["']""")


def names(path):
    path = Path(path)
    text = (path / "__init__.py" if path.is_dir() else path).read_bytes().decode(errors="replace")
    virtual = _VIRTUAL.search(f"{text}\n") if "def __virtual__(" in text else None
    if not virtual:
        return {path.stem}
    aliases = re.findall(r"\w+", "".join(_ALIASES.findall(text)))
    if declared := _DECLARED.findall(text):
        return {*declared, *aliases}
    returned = _RETURNED.findall(virtual[1])
    return {*returned, *aliases, *([path.stem] if not returned or "return True" in virtual[1] else ())}


@functools.cache
def by_name(folder):
    """For each name, the stems of the files in a folder that may take it."""
    stems = {}
    for path in sorted(Path(folder).glob("[!_.]*")):
        if path.suffix == ".py" or (path / "__init__.py").is_file():
            for name in names(path):
                stems.setdefault(name, []).append(path.stem)
    return stems
