"""Runs a built lab on any target: decides what must change, has a `Runtime` do it, and waits."""
