"""Runs a lab's scripts. `parent` is dnsb's side, and `child` the confined process, which loads none of it."""
