# A role only says whether the server recurses: its behavior does the rest.
auth: {}
recursor: {}
forwarder: {}
