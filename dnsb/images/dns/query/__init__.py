"""Asks a running lab's servers: `dig`, `compare`, `capture`, and the `dns` check."""
