"""All of DNS: rules become the lab's hierarchy, then zone files and configs; `dig` asks the running servers.

`hierarchy.grow` finds every mistake and touches no kept state; `publish.publish` adds serials and signatures.
Only `servers/` and the templates know a server's syntax.
"""
