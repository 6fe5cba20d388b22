"""How a control repository's main manifest hands out classes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dnsb.images.agents.example_names import compiled, examples
from dnsb.images.puppet import certificates, manifests
from dnsb.images.puppet.nodes import CERTNAME

DOES = re.compile(
    r"\b(include|contain|require|hiera_include|create_resources|inherits)\b|\brole\("
    r"|(?<![\w:])[a-z][\w:]*\s*\{\s*['\"$\[]"
)
BY_DATA = re.compile(r"\bhiera_include\b|\b(lookup|hiera|hiera_array)\s*\(")
_NODE = re.compile(r"(?m)^\s*node\s+((?:/(?:[^/\\\n]|\\.)+/|[^{/])+)\{")
_NODE_NAME = re.compile(r"""/((?:[^/\\\n]|\\.)+)/|['"]?([\w.-]+)""")
_EXTENSION = re.compile(r"""trusted\W+extensions\W+(pp_\w+)""")
_ROLE_FACT = re.compile(r"""(?:\bfacts(?:\.|\[['"])|[${]::|%\{|roles?::\$\{?)(\w*role\w*)""")
_LOOKUP = re.compile(r"""\b(lookup|hiera\w*)\s*\(\s*['"]([\w:]+)['"]([^\n]*)""")
_LABELS = re.compile(r"""((?:(?:'[^']*'|"[^"]*"|/[^/\n]+/|[\w:]+)\s*,?\s*)+):\s*\{""")


class NodeBlock(NamedTuple):
    title: str
    names: list[str]
    patterns: list[str]
    start: int
    end: int
    body: str

    @property
    def is_default(self) -> bool:
        return "default" in self.names

    def takes(self, certname: str) -> bool:
        patterns = filter(None, map(compiled, self.patterns))
        return certname in self.names or any(pattern.search(certname) for pattern in patterns)


def node_blocks(site: str) -> list[NodeBlock]:
    blocks = []
    for head in _NODE.finditer(site):
        end, written = manifests.closing(site, head.end()), _NODE_NAME.findall(head[1])
        names, patterns = [name.lower() for _, name in written if name], [each for each, _ in written if each]
        title = f"node {' '.join(head[1].split())}"
        blocks.append(NodeBlock(title, names, patterns, head.start(), end, site[head.end() : end]))
    return blocks


def share_of(title: str, manifest: str) -> str:
    """With only the node block `title`, or else the default one. Each line keeps its number."""
    for block in reversed(node_blocks(manifest)):
        if title != block.title and (not block.is_default or title.startswith("node ")):
            blank = "\n" * manifest.count("\n", block.start, block.end)
            manifest = manifest[: block.start] + blank + manifest[block.end :]
    return manifest


def name_for(block: NodeBlock, blocks: Sequence[NodeBlock], known: Sequence[str]) -> str | None:
    """A certname that gets `block` and no other. One that is `known`, with or without its domain, is best."""
    made_up = [name for pattern in block.patterns for name in names_matching(pattern)]
    domains = dict.fromkeys("".join(name.partition(".")[1:]) for name in made_up[:1])
    others = [other for other in blocks if other is not block]
    # Puppet prefers a name to a pattern. Among patterns it promises no order, though it takes the first.
    earlier = [other if other.start < block.start else other._replace(patterns=[]) for other in others]
    with_data = [*known, *(name + domain for name in known if "." not in name for domain in domains)]
    choices = [name for name in (*with_data, *block.names, *made_up) if re.fullmatch(CERTNAME, name)]
    for rivals in (others, earlier):
        for name in filter(block.takes, choices):
            if name in block.names or not any(rival.takes(name) for rival in rivals):
                return name
    return None


def names_matching(pattern: str) -> Iterator[str]:
    """The shortest come first. A pattern often gives only a name's start or its end."""
    regex = compiled(pattern)
    for name in examples(pattern):
        for choice in (name, f"{name}1", f"{name}lab.test", f"node{name}", f"node{name}1", f"node{name}test"):
            if regex and re.fullmatch(CERTNAME, choice) and choice[-1].isalnum() and regex.search(choice):
                yield choice


def selectors(site: str) -> list[str]:
    """The certificate extensions, and the facts with "role" in their name, that the manifest reads."""
    # A variable that the manifest sets is no fact, unless it only copies one.
    return [
        key
        for key in [*_EXTENSION.findall(site), *_ROLE_FACT.findall(site)]
        if key in certificates.OIDS or not re.search(rf"\${key}\s*=(?![=~]|\s*\$(::|facts))", site)
    ]


def branches(site: str, key: str) -> dict[str, str]:
    """Each value that a `case` or an `if` compares the role with, and the code that it leads to."""
    variable = rf"\$[^\s{{]*(?:role|{key})[^\s{{]*"
    code: dict[str, str] = {}
    for case in re.finditer(rf"\bcase\s+{variable}\s*\{{", site):
        at, end = case.end(), manifests.closing(site, case.end())
        while labels := _LABELS.search(site, at, end):
            at = manifests.closing(site, labels.end())
            pattern, word = re.findall(r"""/([^/]+)/|['"]?([\w:.-]+)|$""", labels[1])[0]
            if (value := next(names_matching(pattern), "") if pattern else word) not in (
                "",
                "default",
                "undef",
            ):
                code[value] = site[labels.end() : at]
    for test in re.finditer(rf"""{variable}\s*==\s*['"]([\w:.-]+)['"][^{{]*\{{""", site):
        code[test[1]] = site[test.end() : manifests.closing(site, test.end())]
    return code


def required_keys(code: str) -> Iterator[str]:
    """Those that it looks up with no default, so that a node without them fails."""
    for function, key, rest in _LOOKUP.findall(code):
        # A type such as Hash[String, Any] has commas of its own.
        arguments = re.sub(r"\w\[[^\]]*\]", "", rest).partition(")")[0]
        if "default_value" not in rest and arguments.count(",") < (3 if function == "lookup" else 1):
            yield key
