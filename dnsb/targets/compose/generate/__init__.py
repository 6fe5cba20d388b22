"""From container specs to the files of a Compose project. Nothing here needs an engine."""
