"""The `verify` check, which runs a project's own tests. What runs in the node is in templates/verify."""
