"""Docker Compose: `emit` turns workloads into a project, and `runtime` drives it."""
