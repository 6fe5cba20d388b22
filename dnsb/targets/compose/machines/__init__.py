"""A lab on engines that share no folder with the user. docs/guides/machines.md describes it."""
