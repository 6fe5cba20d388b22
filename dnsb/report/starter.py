"""A new lab, copied from one of the examples."""

from __future__ import annotations

import json
import os
import re
import unicodedata
from contextlib import ExitStack
from ipaddress import IPv4Network
from pathlib import Path

from dnsb.core.files import FOLDER, File, Tree
from dnsb.core.inputs import Inputs, display
from dnsb.core.paths import EXAMPLES
from dnsb.core.problems import error
from dnsb.core.routes import unrouted
from dnsb.output import atomic
from dnsb.pipeline.lab_schema import editor_schema

# pyproject.toml puts these examples into the wheel.
STARTERS = ("dns", "salt", "puppet", "full")
LAB_FILE = "lab.yml"
_SCHEMA_FILE = "lab.schema.json"
_LONGEST_NAME = 30


def schema_text() -> str:

    return json.dumps(editor_schema(), indent=2) + "\n"


def lab_name(folder: Path, starter: str) -> str:
    """The folder's name, as far as Compose takes it for a project's."""
    plain = unicodedata.normalize("NFKD", folder.resolve().name).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", plain.lower()))[:_LONGEST_NAME].rstrip("-") or f"{starter}-lab"


def _files(starter: str, name: str) -> Tree:
    example = EXAMPLES / starter
    # Fixed modes, since an installer may drop the executable bit, or make the files read-only.
    files = {
        path: FOLDER if path.endswith("/") else File(file.data, 0o755 if file.data[:2] == b"#!" else 0o644)
        for path, file in Inputs(example).tree(example).items()
        if not path.startswith("output/")
    }
    # In quotes only where an editor would take the name for a number or a boolean.
    spelled = name if re.fullmatch("(?!(null|true|false)$)[a-z].*", name) else f'"{name}"'
    lab = re.sub("(?m)^name:.*", f"name: {spelled}", files.pop(LAB_FILE).data.decode(), count=1)
    lab = re.sub(r"(?m)(?<=^inet: )\S+", lambda inet: str(unrouted(IPv4Network(inet[0]))), lab)
    lab = lab.replace(f"examples/{starter}/", "")
    files[_SCHEMA_FILE] = File(schema_text().encode())
    files[LAB_FILE] = File(f"# yaml-language-server: $schema=./{_SCHEMA_FILE}\n{lab}".encode())
    return files


def write_starter(starter: str, folder: Path) -> list[str]:
    """Writes all of the starter or nothing, and never over a file. Returns the paths of its files."""
    files = _files(starter, lab_name(folder, starter))
    folders = [*reversed(folder.parents), folder, *(folder / path for path in files if path.endswith("/"))]
    folders = [path for path in folders if not path.is_dir()]
    paths = [path for path in files if not path.endswith("/")]
    for path in (*folders, *(folder / path for path in reversed(paths))):
        if os.path.lexists(path):
            hint = f"name a new folder: dnsb init {starter} DIR"
            raise error(f"'{display(path.absolute())}' exists already, so nothing was written", hint=hint)
    with ExitStack() as undo:
        for path in folders:
            path.mkdir()
            undo.callback(path.rmdir)
        for name in paths:
            undo.callback(atomic.discard, str(folder / name))
            atomic.write_new(str(folder / name), files[name].data, files[name].mode)
        undo.pop_all()
    return paths
