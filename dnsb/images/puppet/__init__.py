"""All of Puppet. `software` describes its containers; `agent`, `check` and `command` ask running ones."""
