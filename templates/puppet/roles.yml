server: {}
agent: {}
masterless: {}
db: {}
