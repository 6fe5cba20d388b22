base:
  db: [mine]
