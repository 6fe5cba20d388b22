"""Verifies and runs a lab's checks. The kinds that belong to no software are here too."""

# The kinds that come with dnsb, declared as a package declares its entry points: `MODULE:NAME`.
SHIPPED = {
    "dns": "dnsb.images.dns.query.check:DNS",
    "run": "dnsb.checks.command:RUN",
    "converge": "dnsb.checks.agents:CONVERGE",
    "compile": "dnsb.checks.compile:COMPILE",
    "classes": "dnsb.checks.agents:CLASSES",
    "order": "dnsb.checks.agents:ORDER",
    "orchestrate": "dnsb.images.salt.orchestrate:ORCHESTRATE",
    "reboot": "dnsb.checks.disturb:REBOOT",
    "link": "dnsb.checks.disturb:LINK",
    "sleep": "dnsb.checks.disturb:SLEEP",
    "rebuild": "dnsb.checks.disturb:REBUILD",
    "verify": "dnsb.checks.verify.check:VERIFY",
    "catalog": "dnsb.images.puppet.check:CATALOG",
}
