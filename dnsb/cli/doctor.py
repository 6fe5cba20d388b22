"""`doctor`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from dnsb.console.arguments import json_argument, lab_arguments, lab_options
from dnsb.console.printing import painter, print_json, show
from dnsb.interfaces.command import Command, Session
from dnsb.report.doctor import examine

_TONES = {"ok": "green", "warning": "bold yellow", "error": "bold red"}


def doctor_arguments(parser: ArgumentParser) -> None:
    lab_arguments(parser, optional=True)
    json_argument(parser)


def doctor_command(args: Namespace, session: Session) -> int:
    findings = examine(args.lab, lab_options(args))
    ok = all(finding.status != "error" for finding in findings)
    if args.json:
        print_json({"ok": ok, "findings": [finding._asdict() for finding in findings]})
        return 0 if ok else 1
    for finding in findings:
        status = painter(sys.stdout)(f"{finding.status:<8}", _TONES[finding.status])
        show(f"{status}{finding.name:<9}{finding.detail}")
        if finding.hint:
            show(f"{'':<17}hint: {finding.hint}")
    return 0 if ok else 1


DOCTOR = Command(doctor_arguments, doctor_command)
