"""What dnsb tells about a lab without running it."""
