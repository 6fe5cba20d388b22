"""What every other package builds on: located values, problems, schemas, inputs and the typed model."""
