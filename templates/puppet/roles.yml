server: {}
agent: {}
db: {}
