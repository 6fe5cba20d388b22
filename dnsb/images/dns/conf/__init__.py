"""The user's own config: reading it, and adding the lab's rules to it."""
