forwarder: {greeting: hello}
