site: the shop
