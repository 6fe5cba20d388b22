"""Volume sources that the build itself makes: `temp:/` and `key:/`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import cast

from dnsb import shipped
from dnsb.context import Context
from dnsb.core.doc import Text
from dnsb.core.files import File, Tree
from dnsb.core.problems import error, suggest

SCHEMES = ("temp:", "key:")


def read(source: Text, context: Context) -> File | Tree:
    scheme, _, path = source.partition(":")
    path = path.lstrip("/")
    if scheme == "key":
        return _key(path, source, context)
    # DNSSEC hooks may write it, and they run when the keys are first asked for.
    _key_files("all.ds", context)
    temp = context.sandbox().temp
    try:
        return temp.tree(source) if temp.kind(source) == "folder" else temp.file(source)
    except (FileNotFoundError, ValueError):
        hint = suggest(path, temp.tree("temp:/"), listing=False)
        hint = hint or "a setup or modify script, or a DNSSEC hook, can make it with fs.write_text"
        raise error(f"no script has written '{source}'", source, hint) from None


def _key_files(path: str, context: Context) -> Mapping[str, str]:
    maker = next(maker for pattern, maker in shipped.KEY_FILES.items() if re.fullmatch(pattern, path, re.S))
    return cast(Callable[[Context], Mapping[str, str]], resolve_name(maker))(context)


def _key(path: str, source: Text, context: Context) -> File:
    files = _key_files(path, context)
    if path in files:
        return File(files[path].encode(errors="surrogateescape"))
    hint = suggest(path, files)
    if path == "root.key" or not files:
        hint = "a zone's keys are there once it is signed: give its server 'dnssec: true'"
    if not files and path.startswith(("tsig/", "ca.pem")):
        hint = f"it is there once a server has '{'tls' if path == 'ca.pem' else 'tsig'}'"
    raise error(f"the lab has no '{source}'", source, hint)
