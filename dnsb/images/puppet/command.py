"""`dnsb puppet`: asks for catalogs, facts and Hiera's values."""

from __future__ import annotations

import json
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dnsb.console.arguments import json_argument, lab_arguments
from dnsb.console.printing import note, print_json, show_problems
from dnsb.core.diagram import write_diagram
from dnsb.core.difference import describe, difference, show
from dnsb.core.inputs import Inputs
from dnsb.core.problems import Problems, closest, error
from dnsb.core.redacted_resources import hide
from dnsb.core.secrets import HIDDEN, SECRETS
from dnsb.core.words import plural
from dnsb.images.agents.listed import find_listed, listed_nodes
from dnsb.images.puppet import certificates, secrets
from dnsb.images.puppet import lookup as lookups
from dnsb.images.puppet.catalog import contents, diagram, resources
from dnsb.images.puppet.client import CHECKSUM_TYPES, CatalogQuery, Json
from dnsb.images.puppet.compile_script import ask, reporting
from dnsb.images.puppet.errors import users_paths
from dnsb.images.puppet.facts import overlay, parse, refuse_reserved
from dnsb.images.puppet.legacy_facts import dig
from dnsb.images.puppet.listed_client import ListedClient
from dnsb.images.puppet.node import Node, find_node
from dnsb.images.puppet.nodes import AGENTS, certname, is_masterless, with_role
from dnsb.images.puppet.remarks import Remarks
from dnsb.interfaces.command import Command, Session
from dnsb.interfaces.compiler import ListedNode, Remark

_EXTENSION = "trusted.extensions."


def puppet_arguments(parser: ArgumentParser) -> None:
    questions = parser.add_subparsers(metavar="QUESTION", required=True)

    def question(name: str, answer: object, summary: str) -> ArgumentParser:
        inner = questions.add_parser(name, help=summary, description=f"Prints {summary}.")
        lab_arguments(inner)
        inner.add_argument(
            "node", metavar="NODE", help="an agent's service name, a listed NODE[@PLATFORM], or any certname"
        )
        inner.add_argument("--server", metavar="SERVICE", help="the server to ask, if the lab has several")
        json_argument(inner, "print JSON")
        inner.add_argument(
            "--debug", action="store_true", default=SUPPRESS, help="show a traceback with an error"
        )
        inner.set_defaults(answer=answer)
        return inner

    catalog = question("catalog", _catalog, "the catalog that a node would get")
    catalog.add_argument("--environment", metavar="E", help="compile in E, whatever the classifier says")
    catalog.add_argument("--graph", metavar="FILE", type=Path, help="also draw it, as .dot, .mmd or .md")
    _request_arguments(catalog)

    facts = question("facts", _facts, "a node's facts, as its server holds them if it has one")
    facts.add_argument("--put", metavar="FILE", type=Path, help="upload these facts first")

    lookup = question("lookup", _lookup, "the value that Hiera gives a node, and the file that it is from")
    lookup.add_argument("key", metavar="KEY", help="such as ntp::servers; a dot reaches into a value")
    lookup.add_argument("--environment", metavar="E", help="look in E, whatever the classifier says")
    _fact_arguments(lookup)

    diff = question("diff", _diff, "how a node's catalog differs between two environments")
    diff.add_argument("--from", dest="old", metavar="E1", required=True, help="the first environment")
    diff.add_argument("--to", dest="new", metavar="E2", required=True, help="the second environment")
    _request_arguments(diff)


def _fact_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--facts", metavar="FILE", type=Path, help="use these facts, not the node's")
    add("--fact", metavar="K=V", type=_pair, action="append", default=[], help="set a fact: os.family=RedHat")


def _request_arguments(parser: ArgumentParser) -> None:
    _fact_arguments(parser)
    add = parser.add_argument
    add("--static", action="store_true", help="ask for a static catalog, with the checksums of files")
    add("--checksum-type", metavar="T.T", help="for a static catalog, best first (default: sha256.md5)")
    add("--job-id", metavar="ID", help="the job that the request belongs to")
    add("--method", type=str.upper, choices=("POST", "GET"), default="POST", help="the HTTP method")


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or "" in name.split("."):
        raise ArgumentTypeError(f"'{text}' is not of the form NAME=VALUE")
    return name, value


def puppet_command(args: Namespace, session: Session) -> int:
    running = session.open()
    agents = with_role(running.lab, *AGENTS)
    has_container = any(args.node in (agent.name, certname(agent)) for agent in agents)
    if listed := None if has_container else find_listed(running.lab, "puppet", args.node):
        _refuse_for_listed(args, listed)
        with running.copies() as revision:
            node = Node(str(listed.name), ListedClient(running, revision, listed), None, listed)
            args.answer(args, *_as_given(args, node))
        return 0
    node = find_node(running, args.node, args.server)
    names = [*running.lab.services, *(entry.name for entry in listed_nodes(running.lab))]
    if node.agent is None and (near := closest(args.node, names, 0.75)) not in (None, args.node):
        note(f"note: '{args.node}' is not one of the lab's nodes; did you mean '{near}'?")
    # What can be refused without a server is refused before one is started.
    node, given = _as_given(args, node)
    if getattr(args, "static", False) or getattr(args, "checksum_type", None):
        node.server.require_static()
    session.start()
    args.answer(args, node, given)
    return 0


def _refuse_for_listed(args: Namespace, node: ListedNode) -> None:
    if args.server not in (None, node.server):
        raise error(f"'{node.name}' is listed by '{node.server}', and not by '{args.server}'")
    flags = [name for name in ("put", "static", "checksum_type", "job_id") if getattr(args, name, None)]
    if flags := flags + ["method"] * (getattr(args, "method", "POST") != "POST"):
        message = f"--{flags[0].replace('_', '-')} needs a server that runs, and '{node.name}' is only listed"
        raise error(message, hint="give it 'facts' in the lab" if flags[0] == "put" else None)


def _as_given(args: Namespace, node: Node) -> tuple[Node, Json | None]:
    """The node with what the flags say of its certificate, and the file of facts."""
    path = getattr(args, "facts", None) or getattr(args, "put", None)
    given = _read_facts(path, node) if path else None
    if not hasattr(args, "fact"):
        return node, given
    # PuppetDB's facts have these among them.
    in_file = dig(given, "values.trusted.extensions")
    trusted = {str(key): str(value) for key, value in in_file.items()} if isinstance(in_file, dict) else {}
    trusted |= {
        name.removeprefix(_EXTENSION): text for name, text in args.fact if name.startswith(_EXTENSION)
    }
    args.fact = [pair for pair in args.fact if not pair[0].startswith(_EXTENSION)]
    for name, _ in args.fact:
        if name.partition(".")[0] == "trusted":
            raise error(f"cannot set '{name}'", hint=f"of $trusted, only {_EXTENSION}NAME can be set")
        refuse_reserved(name.partition(".")[0])
    if trusted and not node.listed and is_masterless(node.server.service):
        raise error(f"'{node.server.service.name}' is masterless, so it has no certificate with extensions")
    if isinstance(node.server, ListedClient) and not given:
        node.server.set_facts(args.fact)
        args.fact = []
    return node._replace(trusted=certificates.as_facts(trusted)), given


def _read_facts(path: Path, node: Node) -> Json:

    problems = Problems()
    facts = parse(Inputs(Path.cwd()).source(path.absolute()), node.certname, problems)
    show_problems(problems)
    return facts


def _what_if(args: Namespace, node: Node, given: Json | None) -> Json | None:
    """None for the node's own facts."""
    return overlay(given or node.facts(), args.fact) if given or args.fact else None


def _query(args: Namespace, node: Node, environment: str | None) -> CatalogQuery:

    return CatalogQuery(
        environment=environment or node.environment,
        configured_environment=node.environment,
        overrule=environment is not None,
        static=args.static or bool(args.checksum_type),
        checksum_types=args.checksum_type.replace(",", ".").split(".")
        if args.checksum_type
        else CHECKSUM_TYPES,
        job_id=args.job_id,
        method=args.method,
    )


def _catalog(args: Namespace, node: Node, given: Json | None) -> None:
    facts = _what_if(args, node, given) or (None if node.listed else node.facts())
    catalog = node.catalog(facts, _query(args, node, args.environment))
    faults = _faults(catalog, facts, node)
    if args.graph:
        write_diagram(diagram(catalog), args.graph)
    if args.json:
        print_json(_without_secrets(catalog))
    else:
        print("\n".join(_catalog_lines(catalog, node)))
    if faults:
        raise error("\n".join(["no agent could apply this catalog:", *map(str, faults)]))


def _faults(catalog: Json, facts: Json | None, node: Node) -> list[Remark]:
    """Passes the agent's warnings on."""
    client = node.server
    if isinstance(client, ListedClient):
        answer = client.answer
    else:
        asked = {"environment": catalog["environment"]} | reporting(facts["values"] if facts else {})
        with client.running.copies() as revision:
            answer = ask(revision, client.service, "faults", on_node=True, nodes=[asked], catalog=catalog)
    remarks = Remarks(client.code)
    for warning in remarks.each(answer["warnings"], node.certname):
        client.running.warn(node.certname, *warning)
    return remarks.each(answer["faults"], node.certname)


def _without_secrets(catalog: Json) -> Json:
    for resource, names in () if SECRETS.shown else secrets.marked(catalog["resources"]):
        resource.get("parameters", {}).update(dict.fromkeys(names, HIDDEN))
    return catalog


def _catalog_lines(catalog: Json, node: Node) -> Iterator[str]:

    declared = resources(catalog)
    code = f", code_id {catalog['code_id']}" if catalog["code_id"] else ""
    yield f"{catalog['name']} in {catalog['environment']}: {plural(len(declared), 'resource')}{code}"
    # Titles may be hidden too, so they are paired by their order.
    shown = hide({}, contents(catalog))[1]
    for resource, (name, values) in zip(declared.values(), shown.items(), strict=True):
        place = f"  # {resource['file']}:{resource.get('line')}" if resource.get("file") else ""
        yield f"{name}{users_paths(place, node.server.code)}"
        yield from (f"    {key} => {show(value)}" for key, value in values.items())


def _facts(args: Namespace, node: Node, given: Json | None) -> None:
    if given:
        node.server.put_facts(node.certname, given, node.environment)
    is_local = is_masterless(node.server.service) and not node.listed
    facts = node.facts() if is_local else node.server.stored_facts(node.certname)
    if facts is None:
        hint = "'dnsb converge' sends them" if node.agent else "--put uploads some"
        raise error(f"the server holds no facts for '{node.certname}'", hint=hint)
    SECRETS.add_named(facts["values"])
    if args.json:
        print_json({key: facts.get(key) for key in ("name", "values", "timestamp", "expiration")})
    elif given:
        print(f"stored {plural(len(facts['values']), 'fact')} for {node.certname}")
    else:
        print(
            f"{node.certname}, as of {facts.get('timestamp')}",
            *_fact_lines(SECRETS.hide(facts["values"])),
            sep="\n",
        )


def _fact_lines(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in sorted(values.items()):
        if isinstance(value, dict) and value:
            yield from _fact_lines(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name} = {show(value)}"


def _lookup(args: Namespace, node: Node, given: Json | None) -> None:
    query = CatalogQuery(
        args.environment or node.environment, node.environment, bool(args.environment), lookup=args.key
    )
    answer = lookups.read(args.key, node.lookup(_what_if(args, node, given), query), node)
    if args.json:
        print_json(answer)
    elif answer["found"]:
        print("\n".join(lookups.lines(answer)))
    if not answer["found"]:
        raise lookups.not_found(answer)


def _diff(args: Namespace, node: Node, given: Json | None) -> None:

    facts = _what_if(args, node, given) or (None if node.listed else node.facts())
    old, new = hide(
        *(contents(node.catalog(facts, _query(args, node, name))) for name in (args.old, args.new))
    )
    if args.json:
        print(json.dumps(difference(old, new), indent=2, default=str))
        return
    same = f"{node.certname} gets the same in {args.old} and {args.new}"
    print("\n".join(describe(old, new)) or same)


PUPPET = Command(puppet_arguments, puppet_command)
