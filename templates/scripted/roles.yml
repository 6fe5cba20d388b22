# A role only says whether `compare`, `flush` and `dig` take the server for a resolver.
auth: {}
recursor: {}
forwarder: {}
