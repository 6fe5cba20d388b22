"""`dnsb diff`: what the working tree changes on each node, compared with a git commit."""
