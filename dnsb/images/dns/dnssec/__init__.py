"""Keys, signatures and the chain of trust."""
