"""Finds the secrets in what a build reads: the lab, its variables, and its data files."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from dnsb import images
from dnsb.context import Context
from dnsb.core.files import File
from dnsb.core.inputs import Inputs, decode
from dnsb.core.problems import LabError
from dnsb.core.proxy import docker_config
from dnsb.core.secrets import SECRETS, LabSecrets, shapes
from dnsb.core.secrets.names import all_values, is_telling, named_values, values_below
from dnsb.core.values import Map, listed

_DATA_FILE = re.compile(r"\.(e?ya?ml|sls|json|env|ini|properties|toml)$|/\.env[^/]*$")
# Below these keys are the names of other things.
_REFERENCES = ("include", "image", "ref", "mixins", "lookup_options")
# Where the lab file itself holds data.
_LAB_DATA = ("vars", "environment", "pillar_data", "pillar_sls")
# A port, a count or a version.
_NUMBER = re.compile(r"\d{1,5}(\.\d{1,5}){0,2}")
_LARGEST = 1 << 20
# As many paths as surely fit on a command line.
_BATCH = 1000


def learn(
    lab_file: Path,
    history: Mapping[str, Map],
    inputs: Inputs,
    context: Context | None = None,
    includes: Sequence[Map] = (),
) -> LabSecrets:
    """From as much as the stages have read, since their errors quote it too. A broken lab has no context."""
    doc = [Map(), *history.values()][-1]
    redact = tuple(str(glob) for glob in listed(doc.get("redact")) if isinstance(glob, str))
    services = _mapping(doc.get("builds"))
    blocks = (block for service in services.values() for block in _mapping(service).values())
    nodes = (name for block in blocks for name in _mapping(_mapping(block).get("nodes")))
    names = (doc.get("name"), doc.get("inet"), *services, *nodes)
    public = [str(name) for name in names if isinstance(name, str)]
    values = {*_in_lab(doc, redact), *_unless_plain(_from_environment(doc, inputs, context))}
    values.update(context.secrets if context else ())
    values.update(_in_files(lab_file, history.get("load"), doc, inputs, context, includes, redact))
    found = LabSecrets(sorted(values), redact, public)
    SECRETS.update(found)
    return found


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _in_lab(doc: Map, redact: tuple[str, ...]) -> Iterator[str]:
    """Compose's `secrets` only names them, and a service may be called `vault-token`."""
    named = ("builds", "images", "secrets", "configs", "volumes", "networks", "machines")
    entries = [entry for key in named for entry in _mapping(doc.get(key)).values()]
    parts = [{key: value for key, value in doc.items() if key not in named}]
    for entry in map(_mapping, entries):
        for keys in (entry, _mapping(entry.get("compose"))):
            parts.append({key: value for key, value in keys.items() if key not in ("secrets", "compose")})
            if isinstance(variables := keys.get("environment"), list):
                parts.append(dict(str(pair).partition("=")[::2] for pair in variables))
    return named_values(parts, redact)


def _from_environment(doc: Map, inputs: Inputs, context: Context | None) -> Iterator[str]:
    """Those of `${env.X}`, those that a script put into the lab, and those that Compose passes on."""
    passed = [_mapping(entry).get("environment") for entry in _mapping(doc.get("secrets")).values()]
    for service in context.lab.services.values() if context else ():
        passed += (name for name, value in service.compose.environment.items() if value is None)
    written = "\0".join(all_values(doc)) if inputs.script_variables else ""
    passed += (name for name in inputs.script_variables if (inputs.env(name) or "") in written)
    for name in {*inputs.variables, *(str(name) for name in passed if name)} - {"USER", "LOGNAME"}:
        value = inputs.env(name)
        if value and not (os.path.isabs(value) and os.path.exists(value)):
            yield value


def _in_files(
    lab_file: Path,
    written: Map | None,
    doc: Map,
    inputs: Inputs,
    context: Context | None,
    includes: Sequence[Map],
    redact: tuple[str, ...],
) -> Iterator[str]:
    """`written` is the lab file alone, if it could be read."""
    data = {
        path: file for folder in _data_folders(context) for path, file in inputs.read_below(folder).items()
    }
    files = {path: file for path, file in (inputs.read_outside_code() | data).items() if _is_small(file)}
    # Docker's own settings are often closed, and dnsb prints none of them.
    files.pop(str(docker_config(inputs)), None)
    own = None if written is None else files.pop(str(lab_file), None)
    own_data = list(values_below(written, lambda keys: bool(keys) and keys[-1] in _LAB_DATA))
    marked = _compose_secrets(doc, inputs)
    judged = files | ({str(lab_file): own} if own and own_data else {})
    private = _private(judged, inputs, all_closed=own is not None and _is_closed(own)) | marked
    if str(lab_file) in private:
        yield from _unless_plain(own_data)
    whole = marked | inputs.texts
    known_data = data.keys() | whole | _env_files(doc, inputs)
    merged = {str(part.pos.source.path) for part in includes if part.pos}
    for path, file in files.items():
        is_data = path in known_data or bool(_DATA_FILE.search(path))
        if path not in private and (path in merged or not is_data):
            continue
        text = decode(file.data, path, "replace")
        yield from _named_in(text, redact)
        if path in private and (is_data or "\n" not in text.strip()) and not path.endswith("/top.sls"):
            yield from _unless_plain([*_all_in(text), *([text] if path in whole else ())])


def _unless_plain(values: Iterable[str]) -> Iterator[str]:
    return (value for value in values if not _NUMBER.fullmatch(value))


def _is_small(file: File) -> bool:
    return file.link is None and 0 < len(file.data) <= _LARGEST


def _is_closed(file: File) -> bool:
    return not file.mode & 0o044


def _compose_secrets(doc: Map, inputs: Inputs) -> set[str]:
    return _places((_mapping(entry).get("file") for entry in _mapping(doc.get("secrets")).values()), inputs)


def _env_files(doc: Map, inputs: Inputs) -> set[str]:
    services = map(_mapping, _mapping(doc.get("builds")).values())
    layers = (keys for service in services for keys in (service, _mapping(service.get("compose"))))
    entries = (entry for keys in layers for entry in listed(keys.get("env_file")))
    return _places((_mapping(entry).get("path", entry) for entry in entries), inputs)


def _places(names: Iterable[object], inputs: Inputs) -> set[str]:
    paths: set[str] = set()
    with suppress(LabError):
        paths.update(str(path) for name in names if isinstance(name, str) for path in inputs.candidates(name))
    return paths


def _data_folders(context: Context | None) -> set[Path]:
    folders: set[Path] = set()
    for service in context.lab.services.values() if context else ():
        if service.software and context:
            with suppress(LabError), images.software_of(service) as software:
                folders.update(software.data_folders(service, context))
    return folders


def _private(files: Mapping[str, File], inputs: Inputs, *, all_closed: bool) -> set[str]:
    """Those that git ignores, and those that only their owner may read.

    `all_closed` is for a umask of 077. The repository then still holds the files that it tracks.
    """
    private = {path for path, file in files.items() if _is_closed(file)}
    by_repository: dict[Path, dict[str, str]] = {}
    tracks = cache(lambda folder: inputs.tracks(folder, folder))
    for path in files:
        real = Path(os.path.realpath(path))
        if top := next((folder for folder in real.parents if os.path.lexists(folder / ".git")), None):
            by_repository.setdefault(top, {})[str(real.relative_to(top))] = path
        # The copy of an earlier commit has no repository of its own.
        elif all_closed and tracks(real.parent):
            private.discard(path)
    for top, paths in by_repository.items():
        private -= _listed(inputs, top, paths, "--cached") if all_closed else set()
        private |= _listed(inputs, top, paths, "--others", "--ignored", "--exclude-standard")
    return private


def _listed(inputs: Inputs, top: Path, paths: Mapping[str, str], *options: str) -> set[str]:
    specs = [f":(literal){name}" for name in sorted(paths)]
    batches = (specs[start : start + _BATCH] for start in range(0, len(specs), _BATCH))
    answers = (inputs.git(top, "ls-files", "-z", *options, "--", *batch) for batch in batches)
    return {paths[name] for answer in answers for name in answer.split("\0") if name in paths}


def _named_in(text: str, redact: tuple[str, ...]) -> Collection[str]:
    spans = shapes.spans(text, lambda name: is_telling(name, redact), any_name=bool(redact))
    found = [text[start:end] for start, end in spans]
    data = _parsed(text) if found or redact else None
    return found if data is None else list(named_values(data, redact, without=["lookup_options"]))


def _all_in(text: str) -> Collection[str]:
    if (data := _parsed(text)) is not None:
        return list(all_values(data, without=_REFERENCES))
    spans = shapes.spans(text, lambda name: name not in _REFERENCES, any_name=True)
    found = [text[start:end] for start, end in spans]
    # A file that is nothing but a token or a key.
    return [*found, text] if not found or "\n" not in text.strip() or "-----" in text else found


def _parsed(text: str) -> dict[str, Any] | None:
    """None for a template, or a file that is broken or no YAML."""
    import yaml

    try:
        data = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        return None
    return data if isinstance(data, dict) else None
