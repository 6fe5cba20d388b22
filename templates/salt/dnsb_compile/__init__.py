"""The parts of compile.py. They run on Salt's Python, and patch Salt for good."""
