"""What dnsb adds to a salt-call. It is a package, so that no name clashes with one of the user's modules."""
