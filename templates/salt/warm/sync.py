"""Run on a master or masterless minion, with that role and the ids of any minions that have left the lab.

It fetches the tree's modules for this side of Salt, as an operator does with `saltutil.sync_all`.
"""

import os
import sys

import salt.cache
import salt.config
import salt.fileclient
import salt.utils.extmods

ON_A_MASTER = (
    *("cache", "clouds", "engines", "executors", "fileserver", "matchers", "modules", "output", "pillar"),
    *("queues", "renderers", "returners", "roster", "runners", "sdb", "serializers", "states", "thorium"),
    *("tokens", "tops", "utils", "wheel", "wrapper"),
)

role, *gone = sys.argv[1:]
if role == "master":
    opts, kinds = salt.config.master_config("/etc/salt/master"), ON_A_MASTER
else:
    opts, kinds = salt.config.minion_config("/etc/salt/minion"), ("pillar", "tops")
# Another backend may need the network, and the lab's trees are all in this one.
opts.update(file_client="local", fileserver_backend=["roots"], grains={})
os.makedirs(opts["cachedir"], exist_ok=True)
served = {name.partition("/")[0] for name in salt.fileclient.get_file_client(opts).file_list("base")}
for kind in kinds:
    if f"_{kind}" in served or os.path.isdir(f"{opts['extension_modules']}/{kind}"):
        salt.utils.extmods.sync(opts, kind)
for minion in gone:
    cache = salt.cache.factory(opts)
    # Salt 3008 has a bank for each sort of data, and earlier ones for each minion.
    cache.flush(f"minions/{minion}")
    for bank in ("grains", "pillar", "mine"):
        cache.flush(bank, minion)
