"""Warns where the user's config and the lab's rules cannot both take effect."""

from __future__ import annotations

import posixpath

from dnsb.core.doc import listed
from dnsb.images.dns.conf.own import Own, within
from dnsb.images.dns.options import dns_options
from dnsb.images.dns.view import View

_COPY = "give it under 'volumes', with a relative source"


def warn(own: Own, view: View, main: str) -> None:
    """`main` is the file that dnsb starts the server with."""
    problems, command = own.context.problems, own.service.compose.command
    has_more = any((dns_options(own.service).behavior, view.extra_conf, view.keys, view.protocols))
    if main in own.passed and (has_more or view.includes or view.section_includes):
        message = f"'{main}' is mounted without being copied, so dnsb cannot add the lab's rules and settings"
        problems.warn(message, own.pos(main), _COPY)
    words = " ".join(listed(command)).split()
    if not words:
        for path in own.dialect.mains:
            if within(path, own.passed) and path not in own.configs and own.on_host(path):
                message = f"'{path}' is mounted without being copied, so the server does not use it"
                problems.warn(message, own.pos(path), _COPY)
    elif has_more and posixpath.basename(words[0]) == own.dialect.program:
        paths = tuple(filter(None, (main, posixpath.dirname(main), own.main)))
        is_default = own.main in own.dialect.mains[:1]
        if not is_default and not any(word.rstrip("/").endswith(paths) for word in words):
            message = f"this command does not name {main}, which has the lab's rules"
            problems.warn(message, command, "name that file, or remove 'command'")
