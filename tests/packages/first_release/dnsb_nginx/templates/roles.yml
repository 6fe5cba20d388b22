web: {}
