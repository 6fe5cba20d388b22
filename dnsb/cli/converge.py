"""`dnsb converge`: runs Salt minions and Puppet agents."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from textwrap import indent

from dnsb.cli.console import note, print_json
from dnsb.cli.options import lab_arguments


def converge_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("nodes", nargs="*", metavar="NODE", help="names or globs (default: every agent)")
    parser.add_argument("--dry-run", action="store_true", help="report what would change, and change nothing")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")


def converge_command(args: Namespace) -> int:
    from dnsb.cli.session import started
    from dnsb.runtime.agents import converge, select_agents

    running = started(args)
    services = select_agents(running.lab, args.nodes)
    width = max(len(service.name) for service in services)
    results = {}
    for name, run in converge(running, services, args.dry_run):
        results[name] = {"ok": run.ok, "changed": run.changed, "failed": run.failed}
        counts = f"{run.changed} {'would change' if args.dry_run else 'changed'}, {run.failed} failed"
        report = (
            f"{name:<{width}}  {'ok    ' if run.ok else 'FAILED'}  {counts}\n{indent(run.detail, '    ')}"
        )
        if not args.json:
            print(report.rstrip(), flush=True)
        elif not run.ok:
            note(report.rstrip())
    if args.json:
        print_json(results)
    return 0 if all(result["ok"] for result in results.values()) else 1
