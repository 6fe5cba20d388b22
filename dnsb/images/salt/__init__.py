"""All of Salt. `software` describes its containers; `agent` and `command` ask them once they run."""
