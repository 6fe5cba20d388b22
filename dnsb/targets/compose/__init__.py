"""Docker Compose: `generate` makes a project, `engine` drives it, and `machines` several engines."""
