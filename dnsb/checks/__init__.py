"""Verifies and runs a lab's checks. The kinds that belong to no software are here too."""
