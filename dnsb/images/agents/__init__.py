"""What Salt's, Puppet's and any other agents have in common."""
