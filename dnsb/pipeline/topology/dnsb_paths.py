"""DNSB's ways to write a service's volumes and files become the plain ones, or are refused."""

from __future__ import annotations

import re
from typing import Any

from dnsb.core.inputs import FILE, GIT, Inputs, local_path, refuse_url
from dnsb.core.merge import volume_parts
from dnsb.core.model import WORKDIR
from dnsb.core.problems import Problems, error
from dnsb.core.values import Map, Seq, Text

# A path that starts with one of these has only lost its first slash.
_ROOT_FOLDER = re.compile(r"(bin|etc|home|lib|mnt|opt|root|run|sbin|srv|tmp|usr|var)/")
_SECTION = re.compile(r"(\?(key_)?name=[^#/]*)?#[\w-]+$")


def with_plain_paths(config: Map, inputs: Inputs, problems: Problems) -> Map:
    for key in ("volumes", "mounts"):
        if key in config:
            volumes = Seq(pos=config[key].pos)
            for volume in config[key]:
                with problems.collect():
                    plain = _plain(volume, copied=key == "volumes")
                    volumes.append(_section_on_target(plain, inputs) if isinstance(plain, Text) else plain)
            config = config.put(key, volumes)
    if "files" in config:
        files = Map(pos=config["files"].pos)
        for path, text in config["files"].items():
            whole = _absolute(path)
            if whole in files:
                problems.error(f"'{whole}' is given twice", path, f"a relative path starts at {WORKDIR}")
            files[whole] = text
        config = config.put("files", files)
    return config


def _absolute(path: Text) -> Text:
    if not path or path.startswith(("/", "~")) or _ROOT_FOLDER.match(path):
        return path
    return Text.at(f"{WORKDIR}/{path.removeprefix('./')}", path.pos)


def _plain(volume: Any, *, copied: bool) -> Any:
    source = volume.get("source") if isinstance(volume, Map) else volume
    if not isinstance(source, Text):
        return volume
    refuse_url(source)
    if source.startswith(GIT) and (isinstance(volume, Map) or not copied):
        hint = "put it under 'volumes', as git://HOST/REPO#PATH:TARGET"
        raise error("a git source is always copied, so it cannot be mounted as it is", source, hint)
    if isinstance(volume, Map):
        return volume.put("source", Text.at(local_path(source), source.pos))
    written = volume_parts(volume)[0]
    if not written.startswith(FILE):
        return volume
    return Text.at(local_path(written, volume) + volume[len(written) :], volume.pos)


def _section_on_target(volume: Text, inputs: Inputs) -> Text:
    """DNSB's manual also writes `?name=N#SECTION` after the source. A file of that very name comes first."""
    source, *rest = volume_parts(volume)
    match = _SECTION.search(source)
    if not (match and rest) or source.startswith(GIT) or inputs.find(source, volume):
        return volume
    if "#" in rest[0]:
        raise error("this volume names a section twice", volume, "keep the one after the target")
    return Text.at(":".join([source[: match.start()], rest[0] + match[0], *rest[1:]]), volume.pos)
