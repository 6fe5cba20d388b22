# Common images, each at the version that dnsb takes by default. A lab's own entry of the same name wins.
images:
  bind: {ref: bind}
  unbound: {ref: unbound}
  client: {ref: client}
  python: {ref: python}
