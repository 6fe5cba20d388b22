"""What ships with dnsb, declared as an outside package declares its entry points: `MODULE:NAME`.

The kinds of check are in `checks/__init__.py`. Nothing else names a module of Salt's or Puppet's, and none is
imported before it is needed.
"""

_SERVERS = ("bind", "dnsmasq", "knot", "knot_resolver", "nsd", "pdns", "pdns_recursor", "scripted", "unbound")

SOFTWARE = {
    **{name: f"dnsb.images.dns.servers.{name}:SOFTWARE" for name in _SERVERS},
    "salt": "dnsb.images.salt.software:SOFTWARE",
    "puppet": "dnsb.images.puppet.software:SOFTWARE",
    "client": "dnsb.images.client:SOFTWARE",
    "router": "dnsb.images.subnets.router:SOFTWARE",
    "python": "dnsb.images.python:SOFTWARE",
    "package_cache": "dnsb.images.package_cache:SOFTWARE",
}


# The volume sources under `key:/`. The first pattern that matches the path below it names a function, which
# takes the `Context` and gives the text of each file that it has, by such a path.
KEY_FILES = {
    r"tsig/.*": "dnsb.images.dns.config.tsig:files",
    r"ca\.pem": "dnsb.images.dns.config.tls:files",
    r".*": "dnsb.images.dns.servers.base:dnssec_files",
}

# For the hint on a failed command: where a query ends, and whether a name is in a zone of the lab.
DEAD_END = "dnsb.images.dns.query.dead_end:dead_end"
IN_A_ZONE = "dnsb.images.dns.query.dead_end:in_a_zone"

# With its line in `dnsb --help`, which so loads no command.
COMMANDS = {
    "build": ("dnsb.cli.build:BUILD", "generate the lab's Compose project (the default)"),
    "validate": ("dnsb.cli.inspect:VALIDATE", "run every stage and write nothing"),
    "config": ("dnsb.cli.inspect:CONFIG", "print the lab, resolved or after a stage"),
    "plan": ("dnsb.cli.plan:PLAN", "show what a build would change, and why"),
    "explain": ("dnsb.cli.inspect:EXPLAIN", "show where a value came from, or what dnsb changes in a config"),
    "graph": ("dnsb.cli.graph:GRAPH", "draw the lab as DOT, Mermaid or HTML"),
    "init": ("dnsb.cli.init:INIT", "write a lab for your code, or a starter lab"),
    "schema": ("dnsb.cli.editors:SCHEMA", "print the JSON Schema of a lab file"),
    "completion": ("dnsb.cli.editors:COMPLETION", "print a shell's completion script"),
    "up": ("dnsb.cli.lifecycle:UP", "start or update the lab, and wait until it is ready"),
    "run": ("dnsb.cli.lifecycle:UP", "the same as up"),
    "down": ("dnsb.cli.lifecycle:DOWN", "stop and remove the lab's containers"),
    "restart": ("dnsb.cli.lifecycle:RESTART", "restart services"),
    "reset": ("dnsb.cli.lifecycle:RESET", "give nodes a fresh disk"),
    "clean": ("dnsb.cli.lifecycle:CLEAN", "remove dnsb's images, or the package cache"),
    "ps": ("dnsb.cli.containers:PS", "list the services and their state"),
    "logs": ("dnsb.cli.containers:LOGS", "show the services' logs"),
    "exec": ("dnsb.cli.containers:EXEC", "run a command in a service"),
    "shell": ("dnsb.cli.containers:SHELL", "open a shell in a service"),
    "test": ("dnsb.cli.checks:TEST", "start the lab and run its checks"),
    "watch": ("dnsb.cli.checks:WATCH", "rebuild, update and check on each save"),
    "ui": ("dnsb.cli.ui:UI", "watch the lab in a browser, with its queries as they happen"),
    "doctor": ("dnsb.cli.doctor:DOCTOR", "find what would keep a lab from starting"),
    "dig": ("dnsb.images.dns.query.dig_command:DIG", "ask the lab's DNS servers"),
    "compare": ("dnsb.images.dns.query.compare_command:COMPARE", "show where DNS servers' answers differ"),
    "flush": ("dnsb.cli.link_and_flush:FLUSH", "empty resolvers' caches"),
    "link": ("dnsb.cli.link_and_flush:LINK", "delay, drop or cut a service's packets"),
    "capture": ("dnsb.images.dns.query.capture_command:CAPTURE", "capture a service's packets"),
    "converge": ("dnsb.cli.converge:CONVERGE", "run Salt and Puppet agents"),
    "compile": ("dnsb.cli.compile:COMPILE", "compile each listed node on each platform, and apply nothing"),
    "diff": ("dnsb.cli.diff:DIFF", "show what your edits change on each node, against a git commit"),
    "salt": ("dnsb.images.salt.command:SALT", "ask Salt what a minion gets, and in what order"),
    "puppet": ("dnsb.images.puppet.command:PUPPET", "ask Puppet for catalogs and facts"),
}
