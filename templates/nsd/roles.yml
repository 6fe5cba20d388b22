auth: {}
