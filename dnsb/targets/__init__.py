"""Where a lab runs. Only this package knows Compose and Docker; the rest uses just these names."""

from typing import TYPE_CHECKING

from dnsb.core import lazy

# Starts a generated project, from its folder, without dnsb.
START_COMMAND = "docker compose up -d"

if TYPE_CHECKING:
    from dnsb.targets.compose.changes import with_reasons
    from dnsb.targets.compose.choose import connect
    from dnsb.targets.compose.clean import clean, drop_volume
    from dnsb.targets.compose.doctor import examine_lab, examine_machine, require
    from dnsb.targets.compose.emit import emit
    from dnsb.targets.compose.keys import SECTIONS, SERVICE_KEYS
    from dnsb.targets.compose.machines.doctor import examine_machines
    from dnsb.targets.compose.machines.ties import ties
    from dnsb.targets.compose.own import copies, hoisted, native_keys, placement
    from dnsb.targets.compose.project import RESERVED, has_machines, project_name
    from dnsb.targets.compose.verify import verify

    __all__ = [
        "RESERVED",
        "SECTIONS",
        "SERVICE_KEYS",
        "START_COMMAND",
        "clean",
        "connect",
        "copies",
        "drop_volume",
        "emit",
        "examine_lab",
        "examine_machine",
        "examine_machines",
        "has_machines",
        "hoisted",
        "native_keys",
        "placement",
        "project_name",
        "require",
        "ties",
        "verify",
        "with_reasons",
    ]
else:
    __getattr__ = lazy.table(
        {
            "SECTIONS": "dnsb.targets.compose.keys:SECTIONS",
            "SERVICE_KEYS": "dnsb.targets.compose.keys:SERVICE_KEYS",
            "RESERVED": "dnsb.targets.compose.project:RESERVED",
            "project_name": "dnsb.targets.compose.project:project_name",
            "native_keys": "dnsb.targets.compose.own:native_keys",
            "placement": "dnsb.targets.compose.own:placement",
            "hoisted": "dnsb.targets.compose.own:hoisted",
            "copies": "dnsb.targets.compose.own:copies",
            "verify": "dnsb.targets.compose.verify:verify",
            "emit": "dnsb.targets.compose.emit:emit",
            "with_reasons": "dnsb.targets.compose.changes:with_reasons",
            "connect": "dnsb.targets.compose.choose:connect",
            "clean": "dnsb.targets.compose.clean:clean",
            "drop_volume": "dnsb.targets.compose.clean:drop_volume",
            "require": "dnsb.targets.compose.doctor:require",
            "examine_machine": "dnsb.targets.compose.doctor:examine_machine",
            "examine_lab": "dnsb.targets.compose.doctor:examine_lab",
            "examine_machines": "dnsb.targets.compose.machines.doctor:examine_machines",
            "has_machines": "dnsb.targets.compose.project:has_machines",
            "ties": "dnsb.targets.compose.machines.ties:ties",
        }
    )
