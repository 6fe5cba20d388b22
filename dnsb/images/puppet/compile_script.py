"""Asks compile.rb, which runs Puppet's compiler by itself in a copy of the service that has the code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dnsb.core.inputs import digest
from dnsb.core.model import Service
from dnsb.core.paths import TEMPLATES
from dnsb.core.problems import error
from dnsb.core.secrets import SECRETS
from dnsb.core.values import Map, listed
from dnsb.core.words import quoted
from dnsb.images.agents.listed import DEFAULT_PLATFORM, platform_key
from dnsb.images.puppet import certificates, legacy_facts, listed_facts, nodes, warm
from dnsb.images.puppet.client import Json
from dnsb.images.puppet.code import APPLIED, CODE, DEFAULT_ENVIRONMENT
from dnsb.images.puppet.nodes import puppet_options
from dnsb.images.puppet.options import puppet_data
from dnsb.interfaces.agent import ManifestCode
from dnsb.interfaces.compiler import Facts, ListedNode

if TYPE_CHECKING:
    from dnsb.runtime.revision import Revision

RUBY = ("ruby", "-W0")
# For one compile.
SECONDS = 120
_FOLDER = TEMPLATES / "puppet"
_DB_SECONDS = 300
_DB_LOG = "/var/log/dnsb-puppetdb.log"
# Prints its address. Where copies share a network, another side's PuppetDB may be there already.
_START_DB = f"""
up() {{ curl -fsS -m 5 --noproxy '*' http://127.0.0.1:8080/status/v1/simple >/dev/null 2>&1; }}
up || {{ setsid {nodes.HOME}/start >{_DB_LOG} 2>&1 </dev/null & }}
until up; do kill -0 $! 2>/dev/null || {{ tail {_DB_LOG}; exit 1; }}; sleep 0.5; done
hostname -I
"""


def asking(certname: str, settings: Mapping[str, Any]) -> Json:
    """A node of a request. `settings` is its `puppet` block, or its entry of `nodes`."""
    return {
        "certname": certname,
        "environment": settings.get("environment") or DEFAULT_ENVIRONMENT,
        "trusted": certificates.as_facts(settings.get("trusted") or Map()),
    }


def reporting(facts: Facts) -> Json:
    """The part of such a node that has it compiled with just these facts."""
    return {"platform": None, "facts": facts, "for_providers": listed_facts.for_providers(facts)}


class ListedRequest:
    """Holds each platform's facts once, and of a node only what differs from them."""

    def __init__(self, revision: Revision) -> None:
        self._inputs = revision.context.inputs
        self.platforms: dict[str, Facts] = {}

    def facts(self, node: ListedNode) -> Facts:
        key = platform_key(node, self._inputs)
        if key not in self.platforms:
            self.platforms[key] = listed_facts.of_platform(node.platform, node.file, self._inputs)
        return listed_facts.of_node(
            self.platforms[key], str(node.name), listed_facts.own_facts(node.settings)
        )

    def asking(self, node: ListedNode, more: Facts | None = None) -> Json:
        """`more` are facts to set beyond the node's own."""
        facts = listed_facts.with_own(self.facts(node), more) if more else self.facts(node)
        key = platform_key(node, self._inputs)
        platform, classes = self.platforms[key], node.settings.get("classes")
        differing = {
            name: facts.get(name) for name in platform | facts if facts.get(name) != platform.get(name)
        }
        given = classes if isinstance(classes, dict) else dict.fromkeys(listed(classes))
        return asking(node.name, node.settings) | {
            "facts": differing,
            "platform": key,
            "kept": [*(node.settings.get("facts") or ()), *(more or ())],
            "classes": {name.lower().removeprefix("::"): puppet_data(given[name]) or {} for name in given},
        }


def ask(revision: Revision, server: Service, step: str, *, on_node: bool = False, **request: Any) -> Any:
    """With `on_node`, it runs in the service's own container."""
    is_masterless = nodes.is_masterless(server)
    if not on_node:
        revision.set_up(server.name)
    common = {
        "step": step,
        "masterless": is_masterless,
        "options": warm.classifier_options(server) if is_masterless else ["--vardir=/var/lib/puppetserver"],
        "server": _server_facts(server, revision),
        "given": [path for path in revision.container_files(server.name).files if not path.startswith(CODE)],
        "stores_facts": isinstance(puppet_options(server).classifier, str) and not is_masterless,
        "legacy": legacy_facts.PATTERN,
        "platforms": {},
        "seconds": SECONDS,
    }
    shared = (_FOLDER / name for name in ("compile.rb", "compile_log.rb", "lookup.rb", "secrets.rb"))
    paths = [*shared, *sorted((_FOLDER / "compiler").iterdir())]
    return revision.script(server.name, RUBY, paths, common | request, on_node=on_node)


def compile_all(revision: Revision, server: Service, asked: Sequence[Json], **request: Any) -> Json:
    """Under `nodes`, an answer for each. Those that turn out to need PuppetDB are compiled again with one."""
    db = _db_of(server, revision)
    live = _connection(server, db, revision, db.rip) if db and db.name in revision.live else None
    answer: Json = ask(revision, server, "catalogs", nodes=asked, puppetdb=live, **request)
    if waiting := [number for number, node in enumerate(answer["nodes"]) if node.get("needs_puppetdb")]:
        # Without one in the lab, the user's own settings say where it is.
        spare = _start_db(server, db, revision) if db else {}
        again = ask(
            revision, server, "catalogs", nodes=[asked[n] for n in waiting], puppetdb=spare, **request
        )
        for number, node in zip(waiting, again["nodes"], strict=True):
            answer["nodes"][number] = node
    SECRETS.add({secret for node in answer["nodes"] for secret in node.get("secrets", ())})
    return answer


def hold(revision: Revision, server: Service, manifest: ManifestCode) -> str:
    """Puts a manifest into the copy, and returns its path."""
    data = manifest.code.encode(errors="surrogateescape")
    path = f"{APPLIED}{digest(data)[:16]}.pp"
    if revision.exec(server.name, ["sh", "-c", 'cat > "$1"', "sh", path], stdin=data).code:
        raise error(f"cannot copy the manifest to a copy of '{server.name}'")
    return path


def _server_facts(server: Service, revision: Revision) -> Facts:
    """For `$server_facts`, and for types that look at the system as they load."""
    platform = listed_facts.of_platform(DEFAULT_PLATFORM, None, revision.context.inputs)
    own = {"networking": {"ip": server.rip or "127.0.0.1", "ip6": None}}
    return listed_facts.of_node(platform, server.hostname, own)


def _db_of(server: Service, revision: Revision) -> Service | None:
    dbs = [] if nodes.is_masterless(server) else nodes.with_role(revision.lab, "db")
    return nodes.peer(server, "db", dbs, revision.lab)


def _connection(server: Service, db: Service, revision: Revision, address: str | None) -> Json:
    return {"host": nodes.name_for(server, db, revision.lab), "address": address}


def _start_db(server: Service, db: Service, revision: Revision) -> Json:
    revision.reporter.status(f"starting a PuppetDB in place of '{db.name}', as the code asks one")
    result = revision.exec(db.name, ["sh", "-c", _START_DB], timeout=_DB_SECONDS)
    if result.code:
        raise error(f"cannot start a copy of the PuppetDB '{db.name}':{quoted(result.output.splitlines())}")
    note = f"'{db.name}' is not running, so an empty PuppetDB answered: it holds no node's facts or exports"
    return _connection(server, db, revision, next(iter(result.stdout.split()), "127.0.0.1")) | {"note": note}
