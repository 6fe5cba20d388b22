recursor: {}
forwarder: {}
