"""`up`, `run`, `down`, `restart`, `reset` and `clean`."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from fnmatch import fnmatchcase

from dnsb.builder import every_output
from dnsb.cli.stream import CommandTerminal, events_argument, run_workflow, workflow_for
from dnsb.cli.terminal import ready_line
from dnsb.console.arguments import json_argument, keep_caches_argument, lab_arguments
from dnsb.console.printing import note, print_json
from dnsb.core.event_json import as_data
from dnsb.core.events import Event, Ready
from dnsb.core.model import CACHE_VARIABLE, CACHE_VOLUME
from dnsb.core.words import plural, some
from dnsb.interfaces.command import Command, Session
from dnsb.output.project import UPGRADE, UPGRADE_SUFFIX
from dnsb.runtime.ready import restart
from dnsb.targets import engines
from dnsb.workflow import Workflow


def up_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("-d", "--detach", action="store_true", help="accepted: a lab always runs detached")
    parser.add_argument(
        "--build", action="store_true", help="build the images of Compose's 'build' key again"
    )
    keep_caches_argument(parser)
    events_argument(parser)
    json_argument(parser)


class _UpTerminal(CommandTerminal):
    def show(self, event: Event) -> None:
        if not isinstance(event, Ready):
            super().show(event)
        elif self.json:
            changes = {key: value for key, value in as_data(event).items() if key not in ("lab", "seconds")}
            print_json({"name": event.lab, **changes})
        else:
            self.print(ready_line(event))


def up_command(args: Namespace, session: Session) -> int:
    def up(workflow: Workflow) -> bool:
        running = workflow.open()
        with running.in_use():
            running.keep_up()
            if args.build:
                running.rebuild()
            return bool(workflow.up(running, probe=True))

    return run_workflow(args, up, _UpTerminal(args))


def down_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("-v", "--volumes", action="store_true", help="remove the lab's volumes too")
    parser.add_argument("-c", "--clean", action="store_true", help="remove its images too, as 'clean' does")


def down_command(args: Namespace, session: Session) -> int:
    workflow = workflow_for(args)
    built = {
        manifest.variant: None for _, manifest in every_output(args.lab, workflow.options) if manifest.variant
    }
    chosen = [name for name in built if fnmatchcase(name, args.variant or "")]
    for variant in chosen or [args.variant]:
        _take_down(workflow.but(args.lab, workflow.options._replace(variant=variant)), args)
    others = (
        workflow.but(args.lab, workflow.options._replace(variant=name))
        for name in built
        if name not in chosen
    )
    if left := [str(other.options.variant) for other in others if other.find().runtime.instances()]:
        note(f"other variants are still up: {some(left)}; --variant '*' takes all down")
    return 0


def _take_down(workflow: Workflow, args: Namespace) -> None:
    lab = workflow.find()
    for earlier in workflow.earlier_names(lab):
        if count := earlier.down(args.volumes):
            print(f"{earlier.name}, this lab's earlier name, is down: removed {plural(count, 'container')}")
    if (lab.project / UPGRADE).is_dir():
        # Only a test that was killed leaves this one up.
        upgrade = workflow.options._replace(output=lab.project / UPGRADE, suffix=UPGRADE_SUFFIX)
        workflow.but(args.lab, upgrade).find().down(volumes=True)
    count = lab.down(args.volumes)
    print(f"{lab.name} is down: removed {plural(count, 'container')}" if count else f"{lab.name} was not up")
    if args.clean:
        _report(*engines.clean(lab.project))


def restart_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("nodes", nargs="*", metavar="NODES", help="names or globs (default: all)")


def restart_command(args: Namespace, session: Session) -> int:
    lab = session.find()
    lab.adopt()
    with lab.alone():
        print(f"restarted {some(restart(lab, args.nodes))}")
    return 0


def reset_command(args: Namespace, session: Session) -> int:
    print(f"reset {some(workflow_for(args).open().reset(args.nodes))}")
    return 0


def clean_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser, optional=True)
    parser.add_argument("--all", action="store_true", help="remove the images of every lab")
    parser.add_argument("--cache", action="store_true", help="remove the package cache, which all labs share")
    json_argument(parser)
    parser.set_defaults(usage_error=parser.error)


def clean_command(args: Namespace, session: Session) -> int:
    if not (args.all or args.cache) and args.lab is None:
        args.usage_error("give a LAB, --all or --cache")
    removed: list[str] = []
    in_use: list[str] = []
    project = session.find().project if args.lab is not None else None
    if args.all or project:
        removed, in_use = engines.clean(project, every=args.all)
    if args.cache:
        cache = engines.drop_volume(os.environ.get(CACHE_VARIABLE) or CACHE_VOLUME, project)
        removed, in_use = removed + cache.removed, in_use + cache.in_use
    if args.json:
        print_json({"removed": removed, "in_use": in_use})
    else:
        _report(removed, in_use, "nothing" if args.cache else "no image")
    return 0


def _report(removed: list[str], in_use: list[str], nothing: str = "no image") -> None:
    print("\n".join(f"removed {name}" for name in removed) or f"{nothing} was removed")
    for name in in_use:
        note(f"kept {name}, which is in use")


UP = Command(up_arguments, up_command)
DOWN = Command(down_arguments, down_command)
RESTART = Command(restart_arguments, restart_command)
RESET = Command(restart_arguments, reset_command)
CLEAN = Command(clean_arguments, clean_command)
