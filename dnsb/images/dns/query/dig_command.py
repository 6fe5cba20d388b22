"""`dnsb dig`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dnsb.console.arguments import lab_arguments
from dnsb.console.printing import note, print_json, print_table, show
from dnsb.core import diagram
from dnsb.core.problems import error
from dnsb.images.dns.query.dead_end import hint_for
from dnsb.images.dns.query.default_server import candidates, choose
from dnsb.images.dns.query.dig import query
from dnsb.images.dns.query.questions import asking_arguments, question, switches
from dnsb.images.dns.query.reply import NO_REPLY, Reply, Sent
from dnsb.images.dns.query.trace import trace
from dnsb.images.dns.query.via import ENCRYPTED, holders, require_client, require_transport
from dnsb.images.dns.zones import names
from dnsb.interfaces.command import Command, Session
from dnsb.runtime.running import RunningLab

_TRANSPORTS = {
    "tcp": "ask over TCP",
    "tls": "ask over TLS, and verify the server by the lab's CA",
    "https": "ask over HTTPS, likewise",
}


def dig_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("name", metavar="NAME", help="a name, or an address to look up in reverse")
    parser.add_argument("type", metavar="TYPE", nargs="?", help="a record type (default: A)")
    parser.add_argument(
        "--via",
        metavar="SERVICE",
        help="the server to ask, by name or address (default: the client's resolver, or the first recursor)",
    )
    parser.add_argument(
        "--from", dest="client", metavar="SERVICE", help="the client that asks (default: the server itself)"
    )
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--trace", action="store_true", help="follow the referrals down from the root")
    how.add_argument("--upstream", action="store_true", help="show the queries that the resolver sent")
    how.add_argument("--why", action="store_true", help="say why the answer is secure, insecure or bogus")
    parser.add_argument(
        "--diagram",
        metavar="FILE",
        help="draw the resolver's queries: .mmd, .md or -; with --why, the chain of trust: .svg or .png",
    )
    over = parser.add_mutually_exclusive_group()
    for name, means in _TRANSPORTS.items():
        over.add_argument(f"--{name}", dest="over", action="store_const", const=name, help=means)
    asking_arguments(parser)
    parser.set_defaults(usage_error=parser.error)


def dig_command(args: Namespace, session: Session) -> int:
    name, kind = question(args.name, args.type)
    _check_diagram(args)
    if args.trace and args.over in ENCRYPTED:
        args.usage_error(f"--trace asks as a resolver does, so it cannot go with --{args.over}")
    if args.why and (args.cd or kind in ("ANY", "AXFR", "RRSIG")):
        args.usage_error(f"--why explains validation, so it cannot go with {'--cd' if args.cd else kind}")
    if args.client and (args.upstream or (args.diagram and not args.why)):
        args.usage_error("a resolver's queries are seen at the resolver, so they cannot go with --from")
    running = session.open()
    lab = running.lab

    own = lab.service(args.client).resolver if args.client else None
    via: str | None = args.via or (own and str(own))
    if via and not args.client:
        require_client(lab, via, "--from")
    if args.trace:
        resolvers = holders(lab, via) if via else []
        session.start(restart=False)
        return _trace(running, name, kind, resolvers[0].name if resolvers else None, args)
    servers = [via] if via else candidates(running, name, args.over)
    for holder in holders(lab, servers[0]):
        if args.over:
            require_transport(holder, args.over, kind)
        if args.why and not running.specs[holder.name].caches:
            message = f"'{holder.name}' is no resolver, so it validates nothing"
            raise error(message, hint="--why needs one in --via")
    session.start(restart=False)
    via = choose(running, servers, name)
    if args.why:
        return _why(running, name, kind, via, args)
    upstream = args.upstream or bool(args.diagram)
    reply = query(
        running, via, name, kind, over=args.over, upstream=upstream, client=args.client, **switches(args)
    )
    if args.diagram:
        _draw(args.diagram, _exchanges(via, f"{names.plain(name)} {kind}", reply))
    hint = hint_for(running, via, name, reply)
    if args.json:
        sent = {"upstream": [sent._asdict() for sent in reply.upstream], "unreachable": reply.unreachable}
        asked = {"name": name, "type": kind, "service": _who(running, via, reply)}
        why = {key: text for key, text in {"failure": reply.failure, "hint": hint}.items() if text}
        print_json({**asked, **reply.as_data(), **why, **(sent if upstream else {})})
        return int(reply.rcode == NO_REPLY)
    if args.diagram != "-":
        _print_reply(via, reply, upstream)
    if reply.rcode == NO_REPLY:
        raise error(f"'{via}' did not reply: {reply.failure}", hint=hint or None)
    if hint:
        note(f"hint: {hint}")
    return 0


def _why(running: RunningLab, name: str, kind: str, via: str, args: Namespace) -> int:
    from dnsb.images.dns.query.why import explain

    reply = query(running, via, name, kind, over=args.over, client=args.client, **switches(args))
    if (who := _who(running, via, reply)) is None:
        said = reply.failure or "the routes do not tell which"
        raise error(f"no known server has replied at {via}: {said}", hint="name one with --via")
    explanation, picture = explain(running, who, name, kind, reply, args.diagram and _ending(args.diagram))
    if picture:
        path = Path(args.diagram)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(picture)
        except OSError as failure:
            raise error(f"cannot write '{args.diagram}': {failure.strerror}") from None
        note(f"wrote {args.diagram}")
    if args.json:
        print_json(
            {"name": name, "type": kind, "service": who, **reply.as_data(), "why": explanation._asdict()}
        )
    else:
        _print_reply(via, reply, upstream=False)
        show(explanation.sentence)
    if explanation.status == "unknown" and (hint := hint_for(running, via, name, reply)):
        note(f"hint: {hint}")
    if args.diagram and not picture:
        raise error(f"DNSViz got no answer, so '{args.diagram}' is not written")
    return int(reply.rcode == NO_REPLY)


def _who(running: RunningLab, via: str, reply: Reply) -> str | None:
    first, *others = holders(running.lab, via)
    return reply.member or (None if others else first.name)


def _ending(file: str) -> str:
    return Path(file).suffix.lower().removeprefix(".")


def _print_reply(via: str, reply: Reply, upstream: bool) -> None:
    if reply.rcode != NO_REPLY:
        who = f"{reply.member} ({via})" if reply.member else via
        print(f";; {reply.rcode} from {who}, flags: {' '.join(sorted(reply.flags))}, {reply.milliseconds} ms")
    for reason in reply.errors:
        print(f";; extended error {reason}")
    for record in reply.answer or reply.authority:
        show(str(record))
    if upstream:
        print(f";; queries that {via} sent for it: {len(reply.upstream) or 'none'}")
    rows = [
        (
            f"{sent.sent_ms:7.1f} ms",
            sent.to,
            _how(sent),
            _asked(sent),
            sent.summary,
            "" if sent.took_ms is None else f"{sent.took_ms:.1f} ms",
        )
        for sent in reply.upstream
    ]
    if rows:
        print_table([("AT".rjust(10), "TO", "OVER", "QUESTION", "REPLY", "TOOK"), *rows])
    for server in reply.unreachable:
        print(f";; {server} is not on the network, so a query to it could not leave")


def _how(sent: Sent) -> str:
    return f"{sent.transport}{6 if ':' in sent.address else 4}"


def _asked(sent: Sent) -> str:
    return f"{names.plain(sent.name)} {sent.type}"


def _check_diagram(args: Namespace) -> None:
    if args.why:
        if args.diagram is not None and _ending(args.diagram) not in ("svg", "png"):
            args.usage_error("DNSViz draws the chain of trust: name a .svg or .png file")
        return
    if args.trace and args.diagram:
        args.usage_error("--diagram draws --upstream, so it cannot go with --trace")
    if args.diagram == "-" and args.json:
        args.usage_error("--json cannot share stdout with the diagram")
    if args.diagram not in (None, "-") and not args.diagram.lower().endswith((".mmd", ".mermaid", ".md")):
        args.usage_error("a sequence diagram is written as Mermaid: name a .mmd or .md file, or -")


def _exchanges(via: str, asked: str, reply: Reply) -> list[diagram.Arrow]:
    """Queries and replies, in the order of their times. No service's name has brackets."""
    timed = []
    for sent in reply.upstream:
        how = "" if _how(sent) == "udp4" else f" ({_how(sent)})"
        lost = ", no reply" if sent.took_ms is None else ""
        timed.append((sent.sent_ms, diagram.Arrow(via, sent.to, f"{_asked(sent)}{how}{lost}")))
        if sent.took_ms is not None:
            said = f"{sent.summary}, {sent.took_ms:.0f} ms"
            timed.append(
                (round(sent.sent_ms + sent.took_ms, 1), diagram.Arrow(sent.to, via, said, dashed=True))
            )
    last = diagram.Arrow(via, "(you)", f"{reply.rcode}, {reply.milliseconds} ms", dashed=True)
    between = [link for _, link in sorted(timed, key=lambda entry: entry[0])]
    return [diagram.Arrow("(you)", via, asked), *between, *([] if reply.rcode == NO_REPLY else [last])]


def _draw(file: str, exchanges: list[diagram.Arrow]) -> None:
    text = diagram.to_sequence(exchanges)
    if file == "-":
        print(text, end="")
    else:
        diagram.save(Path(file), diagram.fenced(text) if file.lower().endswith(".md") else text)
        note(f"wrote {file}")


def _trace(running: RunningLab, name: str, kind: str, via: str | None, args: Namespace) -> int:
    hops = []
    for hop in trace(running, name, kind, via, over=args.over, client=args.client, **switches(args, 3)):
        hops.append(hop)
        if not args.json:
            who = f"{hop.service} ({hop.address})" if hop.service else hop.address
            print(f"{who} for {names.plain(hop.zone)}: {hop.summary}", flush=True)
            for record in hop.reply.answer or hop.reply.authority:
                show(f"    {record}")
    ok = hops[-1].outcome == "answer"
    if args.json:
        fields = ("name", "zone", "service", "address", "outcome", "summary")
        steps = [{field: getattr(hop, field) for field in fields} | hop.reply.as_data() for hop in hops]
        print_json({"name": name, "type": kind, "ok": ok, "hops": steps})
    elif not ok:
        note("the aliases do not end" if hops[-1].outcome == "alias" else "the trace ends without an answer")
    return int(not ok)


DIG = Command(dig_arguments, dig_command)
