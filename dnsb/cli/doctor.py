"""`doctor`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from dnsb.cli.console import colourful, print_json
from dnsb.cli.options import lab_options
from dnsb.cli.session import json_argument, optional_lab

_TONES = {"ok": "32", "warning": "1;33", "error": "1;31"}


def doctor_arguments(parser: ArgumentParser) -> None:
    optional_lab(parser)
    json_argument(parser)


def doctor_command(args: Namespace) -> int:
    from dnsb.runtime.doctor import examine

    findings = list(examine(args.lab, lab_options(args)))
    ok = all(finding.status != "error" for finding in findings)
    if args.json:
        print_json({"ok": ok, "findings": [finding._asdict() for finding in findings]})
        return 0 if ok else 1
    for finding in findings:
        status = f"{finding.status:<8}"
        if colourful(sys.stdout):
            status = f"\x1b[{_TONES[finding.status]}m{status}\x1b[0m"
        print(f"{status}{finding.name:<9}{finding.detail}")
        if finding.hint:
            print(f"{'':<17}hint: {finding.hint}")
    return 0 if ok else 1
