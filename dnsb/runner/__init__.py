"""Tests that take more than one build of a lab: its variants, and an upgrade from a commit."""
