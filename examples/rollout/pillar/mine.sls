mine_functions:
  network.ip_addrs: []
