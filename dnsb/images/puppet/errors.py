"""Puppet's messages in plain words, with paths as the user knows them."""

from __future__ import annotations

import re
from pathlib import Path

from dnsb.core.inputs import Inputs, display
from dnsb.core.problems import Pos, Problem, Source, suggest
from dnsb.images.puppet import environment, module, packaged
from dnsb.images.puppet.code import APPLIED, CODE, SITE, Code

_PLACE = re.compile(r" ?\(file: ([^\n]+?), line: (\d+)(?:, column: (\d+))?\)")
_CODE_PATH = re.compile(rf"{CODE}/(?:environments|modules)/\w+")
_APPLIED = re.compile(rf"{re.escape(APPLIED)}\w+\.pp")
# For a manifest that stands in the lab file.
_INLINE = "<manifest>"
# An agent's copy of a module's file, in its own folders or in those of a run that only looks.
_PLUGIN = re.compile(r"(?:/var/cache/puppet|/run/dnsb-puppet)/((?:lib|facts\.d)/[\w./-]*\w)")
# Debian 12 has no package of these. An image gets them from Debian 13, if its mirror has that.
_CORE_TYPES = {
    **{name: f"{name}_core" for name in ("yumrepo", "zfs", "zone")},
    **{"zpool": "zfs_core", "scheduled_task": "scheduled_task"},
}
_WRAPPING = re.compile(
    r"Could not retrieve catalog from remote server: |Error \d+ on SERVER: |(Internal )?Server Error: "
    r"|Bad Request: |Not Found: |Could not parse for environment \w+: |Evaluation Error: "
    r"|Error while evaluating an? [\w ]+, | on node \S+$"
)
# What Puppet says, what it means, and what to do.
_KNOWN = (
    (
        r'Catalog for "(.*)" was requested with fact definition for the wrong node \("(.*)"\)',
        "the facts are those of '{1}', but the catalog is for '{0}'",
        None,
    ),
    (
        r"Unable to find a common checksum type between agent '(.*)' and \w+ '(.*)'",
        "the server knows none of the checksum types '{0}'",
        "use sha256, sha384, sha512, sha224 or md5",
    ),
    (
        r"Could not find node statement with name 'default' or '([^',]*)",
        "no 'node' block in the manifests matches '{0}'",
        "check the name, or add 'node default {}'",
    ),
    (
        r"Could not find node '(.*)'; cannot compile",
        "the classifier printed nothing for '{0}'",
        "for a node without classes, it must print 'classes: []'",
    ),
    (
        r"The request body is invalid: Could not intern from json: (.*)",
        "the server refused the facts: {0}",
        "write 'timestamp' and 'expiration' like 2030-01-31 12:00:00 +0000",
    ),
    (
        r"(?s)Could not load external node results for (\S+): (.*)",
        "the classifier's output for '{0}' is not a YAML mapping: {1}",
        None,
    ),
)
_UNKNOWN = re.compile(
    r"(?:Could not find (?:declared )?class (?:::)?|Unknown (?:resource type|function): '(?=\w+::)"
    r"|Resource type not found: (?=\w+::))(\w+)"
)
_NO_ENVIRONMENT = re.compile(r"Could not find (?:a directory )?environment (?:named )?'(.*?)'")


def explain(message: str, code: Code) -> Problem:
    if match := _NO_ENVIRONMENT.search(message):
        name = match[1]
        return Problem(
            "error", f"the server has no environment '{name}'", None, suggest(name, code.environments)
        )
    for pattern, meaning, hint in _KNOWN:
        if match := re.search(pattern, message):
            return Problem("error", meaning.format(*match.groups()), None, hint)
    text = _WRAPPING.sub("", message.strip())
    # Of several places, the last is where the fault is; the others are, say, an earlier declaration.
    places = list(_PLACE.finditer(text))
    pos = _position(places[-1], code) if places else None
    if pos:
        text = text[: places[-1].start()] + text[places[-1].end() :]
    return Problem("error", users_paths(text, code).strip(), pos, _remedy(text, code))


def _remedy(text: str, code: Code) -> str | None:
    if re.search(r"exported resources need a PuppetDB|Unknown function: 'puppetdb_query'", text):
        return "give the lab a 'std:server' and a 'std:db', and make the node a 'std:agent'"
    if match := re.search(r"(?:cannot load such file|no such file to load) -- ([\w-]+)", text):
        return f"add the gem with '{match[1]}' to the compiler's image, under 'gems' or as Debian's package"
    if (match := re.search(r"Unknown resource type: '(\w+)'", text)) and match[1] in _CORE_TYPES:
        return f"add the module puppetlabs-{_CORE_TYPES[match[1]]} to 'puppet.modules'"
    if match := re.search(r"TCP connection to (\S+):\d+ \(getaddrinfo", text):
        return f"if the code or the lab sets this server, add '{match[1]}' to the 'aliases' of the lab's"
    match = _UNKNOWN.search(text)
    name = match[1].lower() if match else None
    if name is None:
        return None
    inputs = Inputs(Path.cwd())
    held = [environment.modules(path, inputs) for path in code.environments.values() if path]
    if path := next((modules[name] for modules in (*held, code.modules) if name in modules), None):
        said = module.metadata_if_sound(path, inputs)
        if not said or not said.lacks:
            return None
        return f"Puppet ignores '{name}', as {display(path / module.METADATA)} lacks: {', '.join(said.lacks)}"
    for modulepath in code.modulepaths.values():
        if name in modulepath.unmet and not modulepath.offer(name):
            return f"the lab lacks {modulepath.unmet[name][0]}: {modulepath.remedies(name)}"
        if any(name in install.modules for install in modulepath.installs):
            return None
        if offer := modulepath.offer(name):
            if environment.BASE not in modulepath.parts:
                return f"the lab has {offer}, but environment.conf's modulepath lacks {environment.BASE}"
            return f"the lab has {offer}: check the name, and that this version has it"
    package = packaged.package_of(name, "7") or packaged.package_of(name, "8")
    debian = f", or {package.name} to its image's 'util'" if package else ""
    return f"if the module '{name}' is missing, add its folder to 'puppet.modules'{debian}"


def users_paths(text: str, code: Code) -> str:
    """`text` with the server's paths replaced by those that the code was copied from."""
    folders = {target: display(path) for target, path in code.folders().items()}
    text = _PLACE.sub(lambda place: f" ({place[1]}:{place[2]})", text)
    text = text.replace(SITE, display(code.manifest)) if code.manifest else text
    text = _APPLIED.sub(lambda _: (code.applied and code.applied.name) or _INLINE, text)
    text = _PLUGIN.sub(lambda plugin: _source_of_plugin(plugin[1], code) or plugin[0], text)
    return _CODE_PATH.sub(lambda folder: folders.get(folder[0], folder[0]), text)


def _source_of_plugin(name: str, code: Code) -> str | None:
    """None unless just one of the user's modules has such a file."""
    inputs = Inputs(Path.cwd())
    held = [environment.modules(path, inputs) for path in code.environments.values() if path]
    paths = {path / name for modules in (*held, code.modules) for path in modules.values()}
    present = [path for path in paths if path.is_file()]
    return display(present[0]) if len(present) == 1 else None


def _position(place: re.Match[str], code: Code) -> Pos | None:
    if code.applied and _APPLIED.fullmatch(place[1]):
        return Pos(Source(code.applied.name or _INLINE, code.applied.code), int(place[2]), int(place[3] or 1))
    folder = _CODE_PATH.match(place[1])
    if place[1] == SITE and code.manifest:
        path = code.manifest
    elif folder and folder[0] in code.folders():
        path = Path(f"{code.folders()[folder[0]]}{place[1][folder.end() :]}")
    else:
        return None
    try:
        text = path.read_text("utf-8", "replace")
    except OSError:
        text = ""
    return Pos(Source(display(path), text, path), int(place[2]), int(place[3] or 1))
