"""A lab on engines that share no folder with the user. docs/machines.md describes it."""
