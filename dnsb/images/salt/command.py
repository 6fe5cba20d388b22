"""`dnsb salt`: asks Salt what a minion gets, from where, and in what order."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, Namespace
from itertools import pairwise
from pathlib import Path

from dnsb.console.arguments import json_argument, lab_arguments
from dnsb.console.printing import note, print_json, print_table, show
from dnsb.core.diagram import Arrow, Box, Diagram, write_diagram
from dnsb.core.problems import error
from dnsb.core.secrets import SECRETS
from dnsb.core.yaml_writer import dump, flow
from dnsb.images.agents.listed import find_listed
from dnsb.images.salt import secrets
from dnsb.images.salt.agent import find_minion, high_data, low_data, order, rendered, top
from dnsb.images.salt.errors import Node
from dnsb.images.salt.order import RunOrder
from dnsb.images.salt.pillar import look_up
from dnsb.interfaces.command import Command, Session
from dnsb.runtime.running import RunningLab


def salt_arguments(parser: ArgumentParser) -> None:
    questions = parser.add_subparsers(dest="question", metavar="QUESTION", required=True)
    for name, summary, answer in (
        ("top", "the minion's states, each from top.sls or the classifier", _top),
        ("highstate", "its high data", _data),
        ("lowstate", "its low data", _data),
        ("order", "the order in which its states will run, with a reason for each", _order),
        ("render", "the text of one SLS after Jinja, even if that is no YAML", _render),
        ("pillar", "its pillar, and the file that each value came from", _pillar),
    ):
        question = questions.add_parser(name, help=summary, description=f"Shows {summary}.")
        question.set_defaults(answer=answer)
        lab_arguments(question)
        question.add_argument(
            "node", metavar="NODE", help="a minion's service or id, or a listed NODE[@PLATFORM]"
        )
        if name == "pillar":
            question.add_argument("key", nargs="?", metavar="KEY", help="such as 'web:port' (default: all)")
        elif name == "render":
            question.add_argument("sls", metavar="SLS", help="such as 'web.config'")
        elif name != "top":
            question.add_argument(
                "sls", nargs="?", metavar="SLS", help="such as 'web' or 'a,b' (default: all)"
            )
        if name not in ("top", "pillar"):
            question.add_argument("--environment", metavar="E", help="use this environment only")
        if name == "order":
            question.add_argument("--graph", type=Path, metavar="FILE", help="draw it: .dot, .mmd or .md")
        json_argument(question, "print JSON")
        # SUPPRESS keeps a --debug that came before the question.
        question.add_argument("--debug", action="store_true", default=SUPPRESS, help=SUPPRESS)


def salt_command(args: Namespace, session: Session) -> int:
    running = session.open()
    if args.node not in running.lab.services and (node := find_listed(running.lab, "salt", args.node)):
        with running.copies() as copies:
            args.answer(args, copies, node)
    else:
        minion = find_minion(running.lab, args.node)
        args.answer(args, session.start(), minion)
    return 0


def _top(args: Namespace, running: RunningLab, minion: Node) -> None:

    by_environment = top(running, minion)
    if args.json:
        print_json({environment: list(states) for environment, states in by_environment.items()})
    elif any(by_environment.values()):
        rows = [
            (name, sls, source) for name, states in by_environment.items() for sls, source in states.items()
        ]
        print_table([("ENVIRONMENT", "SLS", "FROM"), *rows])
    else:
        note(f"neither top.sls nor a classifier gives '{minion.name}' any state")


def _data(args: Namespace, running: RunningLab, minion: Node) -> None:

    ask = high_data if args.question == "highstate" else low_data
    data = SECRETS.hide(secrets.hidden(ask(running, minion, args.sls, args.environment)))
    if args.json:
        print_json(data)
    else:
        print(dump(data), end="")


def _render(args: Namespace, running: RunningLab, minion: Node) -> None:
    if not args.sls:
        raise error("'dnsb salt render' needs the name of an SLS")
    answer = rendered(running, minion, args.sls, args.environment)
    # This learns what its states mark as secret.
    secrets.hidden(answer.get("data"))
    text, fault = answer["text"], answer.get("fault")
    if args.json:
        print_json({"sls": args.sls, "text": text, "yaml_error": fault})
        return
    show(text, end="" if text.endswith("\n") or not text else "\n")
    if fault:
        where = f" at line {fault['line']}" if fault["line"] else ""
        note(f"warning: Salt cannot read this text as YAML{where}: {fault['message']}")


def _pillar(args: Namespace, running: RunningLab, minion: Node) -> None:
    whole, values = look_up(running, minion, args.key)
    if args.json:
        rows = [
            each._asdict()
            | {key: [o._asdict() for o in getattr(each, key)] for key in ("origins", "overrides")}
            for each in values
        ]
        print_json({"key": args.key, "value": whole, "values": rows})
        return
    if not values:
        note(f"the pillar of '{minion.name}' is empty")
    for each in values:
        show(f"{each.key} = {flow(each.value)}")
        for word, origins in (("from", each.origins), ("overrides", each.overrides)):
            for origin in origins:
                place = f"{origin.file}:{origin.line}" if origin.line else origin.file
                show(f"  {word} {place} ({origin.source})" if place else f"  {word} {origin.source}")


def _order(args: Namespace, running: RunningLab, minion: Node) -> None:

    run_order = order(running, minion, args.sls, args.environment)
    steps = run_order.steps
    if args.json:
        print_json([step._asdict() for step in steps])
    elif steps:
        rows = [(str(n), s.id, f"{s.state}.{s.fun}", s.sls, s.reason) for n, s in enumerate(steps, 1)]
        print_table([("#", "ID", "STATE", "SLS", "REASON"), *rows])
    else:
        note(f"'{minion.name}' has no state to run")
    if args.graph:
        write_diagram(diagram(run_order, minion.name), args.graph)


def diagram(order: RunOrder, title: str) -> Diagram:
    nodes = [
        Box(f"{number}. {step.id}", [f"{step.state}.{step.fun} in {step.sls}", step.reason], None)
        for number, step in enumerate(order.steps, 1)
    ]
    kinds = {(link.before, link.after): link.kind for link in order.requisites}
    kinds = dict.fromkeys(pairwise(range(len(nodes))), "") | kinds
    links = [Arrow(nodes[a].name, nodes[b].name, kind, dashed=not kind) for (a, b), kind in kinds.items()]
    return Diagram(nodes, links, title)


SALT = Command(salt_arguments, salt_command)
