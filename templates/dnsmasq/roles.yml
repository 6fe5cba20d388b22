forwarder: {}
