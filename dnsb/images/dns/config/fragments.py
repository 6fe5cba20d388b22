"""Sorts the user's files into a main config, fragments to include, and what is not meant for the server."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl

from dnsb.core.problems import error, suggest
from dnsb.images.dns.config.user_config import EXTRA, UserConfig, within
from dnsb.images.dns.config.view import ETC, HOME
from dnsb.images.platforms.debian import SYSTEM_CONF

# Files that end in .conf but are the system's, not the server's.
_FOREIGN = re.compile(rf"{SYSTEM_CONF}|.*/rndc\.conf")
_TARGET = re.compile(r"[^?#]*\.conf(?:\.(?P<suffix>[\w-]+))?(?:\?(?P<query>[^#]*))?(?:#(?P<section>.*))?")
_UNSAFE = re.compile(r"""["'\\*?\[\]{}#,\x00-\x1f]""")
# These two both stand for the section that has the server's settings.
_SETTINGS = ("options", "server")
# The parts of Debian's named.conf.
_TOP = ("local", "default-zones", "root-hints")
_LEFTOVER = re.compile(r"bak|old|orig|save|sample|example|dist|j2|jinja|in|dpkg-\w+|ucf-\w+|rpm\w+")


class Fragments(NamedTuple):
    """Paths to include: at the top level, among the settings, and in each of the dialect's `merged`."""

    top: list[str]
    settings: list[str]
    merged: Mapping[str, list[str]] = {}


def _refuse_unsafe(path: str, at: object) -> None:
    if _UNSAFE.search(path):
        hint = "rename it, without quotes, brackets or any of \\ * ? # ,"
        raise error(f"a server's config cannot include a file named {path!r}", at, hint)


def sort(user_config: UserConfig, mains: Iterable[str], stock: Mapping[str, str]) -> Fragments:
    """Also sets `own.main`, to the first of `mains` that the user gave and that says anything."""
    result = Fragments([], [], {section: [] for section in user_config.dialect.merged})
    if not (user_config.placed or user_config.text(EXTRA)):
        return result
    mains = list(mains)
    user_config.main = next((path for path in mains if user_config.code(path).strip()), None)
    reached = user_config.follow(user_config.main, stock) if user_config.main else set()
    # A folder that has the main config is a whole set-up, and that config says what is in use.
    whole = [user_config.volume_of(user_config.main)] if user_config.main else []
    sections: dict[str, tuple[str, str]] = {}
    for path in sorted(user_config.placed):
        if (
            ".conf" not in path
            or path in reached
            or path in (user_config.main, mains[0])
            or _FOREIGN.fullmatch(path)
        ):
            continue
        if not (
            within(path, whole)
            and user_config.volume_of(path) == whole[0]
            and _is_copied_with(user_config, path)
        ):
            with user_config.context.problems.collect():
                if (kind := _section(user_config, path)) is not None:
                    sections[path] = kind
    for path in (*sections, EXTRA):
        # Files that include each other are all kept, so that the circle is reported.
        included = user_config.follow(path, stock)
        reached |= set() if path in included else included
    for number, (path, (section, name)) in enumerate(sections.items()):
        if path not in reached:
            with user_config.context.problems.collect():
                _place(user_config, path, section, name, f"{HOME}/fragments/{number}.conf", result)
    return result


def _is_copied_with(user_config: UserConfig, path: str) -> bool:
    """Whether `path` came with its folder, and not by a volume or a `files` entry of its own."""
    return path not in user_config.volumes and path not in user_config.service.files


def _section(user_config: UserConfig, path: str) -> tuple[str, str] | None:
    """A fragment's section, which is empty for the top level, and its block's name."""
    target, dialect = _TARGET.fullmatch(path), user_config.dialect
    if not target:
        return None
    known = [*_SETTINGS, *dialect.merged, *dialect.blocks]
    section = target["suffix"] or "" if target["section"] is None else target["section"]
    query = dict(parse_qsl(target["query"] or "", keep_blank_values=True))
    name = query.pop("name", "") or query.pop("key_name", "")
    is_home = within(path, [ETC, *dialect.folders])
    if query:
        raise error(
            f"unknown parameter '{next(iter(query))}'", user_config.pos(path), "a block takes only '?name='"
        )
    if target["section"] and section not in known:
        raise error(
            f"{user_config.service.software} has no section '{section}'",
            user_config.pos(path),
            suggest(section, known),
        )
    if section in known:
        # A file that has its own `options {` is whole already.
        opens = "|".join(_SETTINGS) if section in _SETTINGS else section
        whole = re.match(
            rf"\s*(?:(?:{opens}):\s|{section}\b[^;{{}}]*\{{|options\s*\{{)", user_config.code(path)
        )
        return ("" if whole else section), name
    if section and section not in _TOP:
        if is_home and not _LEFTOVER.fullmatch(section) and _looks_right(user_config, path):
            hint = (
                f"end its name in .conf, or in .conf.SECTION, for one of: {', '.join(dict.fromkeys(known))}"
            )
            user_config.context.problems.warn(
                f"'{path}' is not included in the server's config", user_config.pos(path), hint
            )
        return None
    is_ini = re.match(r"\s*\[[^\]\n]*\]", user_config.peek(path))
    return ("", name) if _looks_right(user_config, path) or (is_home and not is_ini) else None


def _looks_right(user_config: UserConfig, path: str) -> bool:
    """A file that dnsb cannot read, or that says nothing, may be anyone's."""
    code = user_config.peek(path).strip()
    return not code or re.match(user_config.dialect.opening, code) is not None


def _place(
    user_config: UserConfig, path: str, section: str, name: str, spare: str, result: Fragments
) -> None:
    dialect, at = user_config.dialect, user_config.pos(path)
    is_block = section in dialect.blocks and (section not in _SETTINGS or bool(name))
    opening, closing, naming = dialect.blocks[section] if is_block else ("", "", "")
    if name and (not naming or re.search(r'["\\\s]', name)):
        why = "a name holds no quotes or spaces" if naming else "only a block that has a name takes '?name='"
        raise error(f"'{posixpath.basename(path)}' cannot have the name '{name}'", at, why)
    if is_block and not name and section in dialect.named:
        message = f"'{path}' is not included, since a '{section}' block needs a name"
        user_config.context.problems.warn(message, at, f"write the target as {path}?name=NAME")
        return
    if is_block and not user_config.has(path):
        message = f"'{path}' is not included: it is mounted without being copied, so dnsb cannot wrap it"
        user_config.context.problems.warn(message, at, "give the volume a relative source")
        return
    if is_block or (user_config.has(path) and re.search("[?#]", path)):
        head = opening.replace("NAME", naming.format(name) if name else "")
        user_config.add(spare, f"{head}{user_config.text(path)}{closing}", like=path)
        user_config.configs[user_config.configs.index(path)] = path = spare
    _refuse_unsafe(path, at)
    lists = {"": result.top, **dict.fromkeys(_SETTINGS, result.settings), **result.merged}
    lists["" if is_block else section].append(path)
