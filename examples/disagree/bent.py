"""Passes each query on to the real server, but for four names."""


def answer(query):
    if query.name == "big.shop.test" and not query.tcp:
        return query.truncate()

    # Like a server from before EDNS.
    if query.name == "old.shop.test" and query.message.edns >= 0:
        return query.reply(rcode="FORMERR")

    # Says that the name does not exist, and gives its address all the same.
    if query.name == "ghost.shop.test":
        return query.reply("192.0.2.66", rcode="NXDOMAIN")

    reply = query.forward("shop")
    if query.name == "bank.shop.test" and query.type == "A" and query.client == "powerdns":
        query.rewrite(reply, "192.0.2.66")
    return reply
