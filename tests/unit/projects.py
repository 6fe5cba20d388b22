"""Helpers for tests that build into a folder and compare what is there."""

import json
import os
import shutil
import stat
from pathlib import Path

import yaml
from hypothesis import HealthCheck, settings

from dnsb.builder import build_lab
from dnsb.core.options import Options

NOW = 1_800_000_000


def seeded(examples):
    """The same examples in every run. `DNSB_FUZZ=N` tries N times as many, and new ones."""
    factor = int(os.environ.get("DNSB_FUZZ", "0"))
    return settings(
        max_examples=examples * max(factor, 1),
        derandomize=not factor,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def save(path, **doc):
    """Writes a lab as JSON, which is YAML in which any text can be quoted."""
    text = json.dumps({"name": "demo", "inet": "10.85.0.0/24", **doc}, indent=1, ensure_ascii=False)
    escaped = (c if c.isprintable() or c == "\n" else f"\\U{ord(c):08x}" for c in text)
    Path(path).write_text("".join(escaped), encoding="utf-8")
    return Path(path)


def build(path, **options):
    return build_lab(Path(path), Options(**{"now": NOW, **options}))


def snapshot(folder, state=False):
    """Every file's bytes and mode, and every folder, by relative path; `.dnsb` only with `state`."""
    found = {}
    for parent, folders, files in os.walk(folder):
        if not state and ".dnsb" in folders:
            folders.remove(".dnsb")
        for name in (*folders, *files):
            path = Path(parent, name)
            data = None if name in folders else path.read_bytes()
            found[str(path.relative_to(folder))] = data, stat.S_IMODE(path.stat().st_mode)
    return found


def restore(folder, found):
    """Makes `folder` what it was at a snapshot."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, (data, mode) in sorted(found.items()):
        if data is None:
            (folder / name).mkdir()
        else:
            (folder / name).write_bytes(data)
        (folder / name).chmod(mode)


def kept(project):
    """The state's sections: addresses, keys and so on."""
    return json.loads((project / ".dnsb/state.json").read_bytes())["sections"]


def compose_in(compiled):
    """The Compose file's data, with each `$` single again."""
    return yaml.safe_load(compiled.output.files["docker-compose.yml"].data.replace(b"$$", b"$"))
