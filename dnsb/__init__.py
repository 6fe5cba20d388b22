"""One YAML file becomes a Docker Compose lab of real DNS, Salt and Puppet servers."""

__version__ = "0.1.0"
