"""Docker Compose: `emit` turns container specs into a project, and `runtime` drives it."""
