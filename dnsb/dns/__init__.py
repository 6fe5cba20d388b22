"""Behavior rules become one zone tree for the lab, and then zone files. No server's syntax is known here.

`tree.grow` finds every mistake and touches no kept state; `publish.publish` adds serials and signatures.
"""
