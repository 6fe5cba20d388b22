"""Subnets, routers and anycast. docs/guides/subnets.md says how they work."""
