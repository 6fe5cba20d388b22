"""Listed nodes: those under `nodes:`, which have no container and are only compiled."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from dnsb.core import schema
from dnsb.core.inputs import Inputs
from dnsb.core.model import Lab, Service
from dnsb.core.problems import error, suggest
from dnsb.core.values import Map, Text, listed
from dnsb.images import compiler_of
from dnsb.interfaces.compiler import ListedNode

# Salt has grains for each of these, and Puppet facts.
PLATFORMS = tuple(
    f"{system}-{release}"
    for system, releases in {
        "debian": ("11", "12", "13"),
        "ubuntu": ("20.04", "22.04", "24.04", "26.04"),
        "rocky": ("8", "9", "10"),
        "alma": ("8", "9", "10"),
        "fedora": ("42", "43", "44"),
        "opensuse": ("15", "16"),
        "windows": ("11", "2019", "2022", "2025"),
    }.items()
    for release in releases
)
DEFAULT_PLATFORM = "debian-12"
_FILE_ENDINGS = (".json", ".yml", ".yaml", ".facts")


def schema_keys(own: Mapping[str, schema.Schema]) -> dict[str, schema.Schema]:
    """`nodes` and `platforms`, for a software whose nodes take the keys `own`."""
    platforms = schema.one_or_list(schema.text(), "In place of the server's platforms.")
    return {
        "nodes": schema.map_of(
            schema.record({**own, "platforms": platforms}),
            "Nodes with no container, which are only compiled.",
        ),
        "platforms": schema.one_or_list(
            schema.text(),
            "What 'nodes' are compiled for: names such as rocky-9, or files of facts or grains.",
        ),
    }


def block_of(service: Service) -> Map:
    """Its `salt` or `puppet` block, for the keys that both have."""
    return (compiler_of(service) and service.config.get(str(service.software))) or Map()


def listed_by(service: Service) -> list[ListedNode]:
    """Raises for a mistake in `nodes` or `platforms`."""
    block = block_of(service)
    if not block.get("nodes"):
        if block.get("platforms") is not None:
            hint = "list some under 'nodes'; a node with a container has the platform of its image"
            raise error("'platforms' has no nodes to apply to", block.key("platforms"), hint)
        return []
    common = _platforms(block) or {DEFAULT_PLATFORM: None}
    return [
        ListedNode(name, platform, file, service.name, entry or Map())
        for name, entry in block["nodes"].items()
        for platform, file in (_platforms(entry or Map()) or common).items()
    ]


def _platforms(holder: Map) -> dict[str, Text | None]:
    """Each name, with its file if it is the user's."""
    if holder.get("platforms") == []:
        raise error("'platforms' is empty, so nothing would be compiled", holder.key("platforms"))
    files: dict[str, Text | None] = {}
    for written in listed(holder.get("platforms")):
        is_file = "/" in written or written.endswith(_FILE_ENDINGS)
        if not is_file and written not in PLATFORMS:
            near = [name for name in PLATFORMS if name[:4] == written[:4].lower()]
            hint = f"dnsb has {', '.join(near or PLATFORMS)}; or name a file of facts or grains"
            raise error(f"no platform is named '{written}'", written, hint)
        path = PurePosixPath(written)
        name = path.stem if path.suffix in _FILE_ENDINGS else path.name
        if name in files:
            raise error(f"two platforms are named '{name}'", written, "a file's name is the platform's")
        files[name] = written if is_file else None
    return files


def listed_nodes(lab: Lab) -> list[ListedNode]:
    nodes = [node for service in lab.services.values() for node in listed_by(service)]
    servers: dict[str, str] = {}
    for node in nodes:
        if (first := servers.setdefault(node.name, node.server)) != node.server:
            raise error(f"both '{first}' and '{node.server}' list the node '{node.name}'", node.name)
    return nodes


def platform_key(node: ListedNode, inputs: Inputs) -> str:
    """Two nodes may each name a file of their own, with the same stem."""
    return str(inputs.locate(node.file)) if node.file else node.platform


def matching(nodes: Iterable[ListedNode], globs: Sequence[str]) -> list[ListedNode]:
    """Those that match any glob, by their name or as NAME@PLATFORM."""

    def matches(node: ListedNode, glob: str) -> bool:
        return fnmatchcase(node.name, glob) or ("@" in glob and fnmatchcase(node.label, glob))

    return [node for node in nodes if any(matches(node, glob) for glob in globs)]


def select_listed(lab: Lab, globs: Sequence[str] = ()) -> list[ListedNode]:
    """Those that match any glob, or all. A glob that matches none is an error."""
    nodes = listed_nodes(lab)
    if not nodes:
        hint = "list them under 'salt.nodes' or 'puppet.nodes' of the service that has the code"
        raise error("this lab lists no nodes to compile", globs[0] if globs else None, hint)
    for glob in globs:
        if not matching(nodes, [glob]):
            has_container = f"'{glob}' is a service; only the entries of 'nodes' are compiled"
            near = suggest(glob, _names(nodes, glob))
            raise error(
                f"no listed node matches '{glob}'", glob, has_container if glob in lab.services else near
            )
    return matching(nodes, globs or ["*"])


def find_listed(lab: Lab, software: str, name: str) -> ListedNode | None:
    """By NAME@PLATFORM, or by NAME on its first platform."""
    nodes = [node for node in listed_nodes(lab) if lab.services[node.server].software == software]
    if named := next((node for node in nodes if name in (node.name, node.label)), None):
        return named
    node_name, _, platform = name.rpartition("@")
    if platforms := [node.platform for node in nodes if node.name == node_name]:
        raise error(f"'{node_name}' has no platform '{platform}'", hint=f"it has {', '.join(platforms)}")
    return None


def _names(nodes: Iterable[ListedNode], like: str) -> Iterator[str]:
    return iter(dict.fromkeys(node.label if "@" in like else str(node.name) for node in nodes))
