"""`up`, `run`, `down`, `restart` and `clean`."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from dnsb.cli.console import note, plural, print_json
from dnsb.cli.options import lab_arguments
from dnsb.cli.session import deployed, json_argument, opened, optional_lab, readied
from dnsb.runtime.progress import some

if TYPE_CHECKING:
    from dnsb.runtime.deployment import Deployment


def up_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("-d", "--detach", action="store_true", help="accepted: a lab always runs detached")
    parser.add_argument("--build", action="store_true", help="accepted: missing images are always built")
    json_argument(parser)


def up_command(args: Namespace) -> int:
    began = time.monotonic()
    running = opened(args)
    line = readied(running, began)
    if args.json:
        print_json({"name": running.name, "project": str(running.project), **running.changes._asdict()})
    else:
        print(line)
    return 0


run_arguments = up_arguments
run_command = up_command


def down_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("-v", "--volumes", action="store_true", help="remove the lab's volumes too")
    parser.add_argument("-c", "--clean", action="store_true", help="remove its images too, as 'clean' does")


def down_command(args: Namespace) -> int:
    lab = deployed(args)
    count = lab.down(args.volumes)
    print(f"{lab.name} is down: removed {plural(count, 'container')}" if count else f"{lab.name} was not up")
    if args.clean:
        _clean(lab, as_json=False)
    return 0


def restart_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser)
    parser.add_argument("nodes", nargs="*", metavar="NODES", help="names or globs (default: all)")


def restart_command(args: Namespace) -> int:
    from dnsb.runtime.ready import restart

    print(f"restarted {some(restart(deployed(args), args.nodes))}")
    return 0


def clean_arguments(parser: ArgumentParser) -> None:
    optional_lab(parser)
    parser.add_argument("--all", action="store_true", help="remove the images of every lab")
    json_argument(parser)
    parser.set_defaults(usage_error=parser.error)


def clean_command(args: Namespace) -> int:
    if not args.all and args.lab is None:
        args.usage_error("give a LAB, or --all")
    _clean(None if args.all else deployed(args), as_json=args.json)
    return 0


def _clean(lab: Deployment | None, *, as_json: bool) -> None:
    from dnsb.runtime.engine import connect
    from dnsb.runtime.images import clean, project_images

    cleaned = clean(connect(), project_images(lab.project) if lab else None)
    if as_json:
        print_json(cleaned._asdict())
        return
    print("\n".join(f"removed {tag}" for tag in cleaned.removed) or "no image was removed")
    for tag in cleaned.in_use:
        note(f"kept {tag}, which is in use")
