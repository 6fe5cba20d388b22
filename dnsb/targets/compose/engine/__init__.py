"""Drives a generated project on one Docker engine."""
