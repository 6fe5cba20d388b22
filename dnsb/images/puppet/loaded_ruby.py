"""Which of the user's files a Puppet server keeps in memory, so that an edit needs new JRuby interpreters."""

from __future__ import annotations

import re

# The server reads a function anew for each catalog, and a fact never.
_READ_ANEW = re.compile(r"(^|/)lib/(facter/[^/]+|puppet/(parser/)?functions/.+)\.rb$")
_DECLARES = re.compile(rb"\bcreate_function\b|\bnewfunction\b|\bFacter\.(add|define_fact)\b")
# A module, a class or a constant outlives the catalog, with every method that the file once had.
_LASTS = re.compile(rb"(?m)^\s*(module +(?!Puppet::Parser::Functions\b)[A-Z:]|class +[A-Z:]|[A-Z]\w* *\|\|=)")
_NEVER_LOADED = re.compile(r"(^|/)(files|facts\.d|spec|tasks)/")


def is_kept(name: str, data: bytes) -> bool:
    """`name` is the path in an environment or a module."""
    if _READ_ANEW.search(name):
        # Without a declaration it is a library, which another file requires.
        return bool(_LASTS.search(data)) or not _DECLARES.search(data)
    # The module path decides whose type of a name is loaded.
    if name == "environment.conf" or re.search(r"(^|/)lib/.+\.rb$", name):
        return True
    # A library may read its data as it loads, or require Ruby from elsewhere.
    return bool(re.search(r"(^|/)lib/.*[^/]$|\.rb$", name)) and not _NEVER_LOADED.search(name)
