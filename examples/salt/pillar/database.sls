database:
  max_connections: 50
