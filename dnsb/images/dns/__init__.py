"""All of DNS: rules become the lab's zones, then each server's files; `query` asks the running servers.

`zones.hierarchy.grow` finds every mistake and touches no kept state; `publish` adds serials and signatures.
"""
