"""A worker on a master or masterless minion. It makes a minion's pillar, and tells what each source gave."""

import copy
import fnmatch
import json
import os
import sys

import salt.config
import salt.pillar
from dnsb_call.observer import plain

# Salt's modules must not find this folder's.
del sys.path[0]


class Traced(salt.pillar.Pillar):
    """`sources` is in the order of merging, so a later one wins."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.sources, self.open = [], []

    def render_pstate(self, sls, saltenv, *args, **kwargs):
        source = {"sls": sls, "environment": saltenv, "under": self._under(sls), "data": None}
        place = len(self.sources)
        self.open.append(source)
        try:
            return super().render_pstate(sls, saltenv, *args, **kwargs)
        finally:
            self.open.pop()
            overridden = self.opts.get("pillar_includes_override_sls")
            self.sources.insert(place if overridden else len(self.sources), source)

    def _under(self, sls):
        """The keys below which an `include` with a `key` puts this SLS."""
        if not self.open:
            return []
        parent = self.open[-1]
        for entry in parent.get("include") or ():
            for name, options in entry.items() if isinstance(entry, dict) else ():
                pattern = f"*{name}" if name.startswith(".") else name
                if fnmatch.fnmatch(f".{sls}" if name.startswith(".") else sls, pattern.replace("/", ".")):
                    return parent["under"] + [key for key in (options.get("key") or "").split(":") if key]
        return parent["under"]

    def keep(self, data):
        if self.open and isinstance(data, dict) and self.open[-1]["data"] is None:
            own = self.open[-1]["data"] = plain(data)
            self.open[-1]["include"] = own.pop("include", None)
        return data

    def _external_pillar_data(self, pillar, val, key):
        before = plain(pillar)
        data = super()._external_pillar_data(pillar, val, key)
        # Some modules return all that they were given.
        given = {name: value for name, value in plain(data or {}).items() if before.get(name, ()) != value}
        self.sources.append({"module": key, "argument": plain(val), "under": [], "data": given})
        return data


def trace(request):
    read = salt.config.master_config if request["role"] == "master" else salt.config.minion_config
    opts = read(f"/etc/salt/{request['role']}")
    given = (request["grains"], request["minion"], request["saltenv"])
    pillar = Traced(copy.deepcopy(opts), *given, pillarenv=request["pillarenv"])
    render = salt.pillar.compile_template
    salt.pillar.compile_template = lambda *args, **kwargs: pillar.keep(render(*args, **kwargs))
    try:
        pillar.compile_pillar()
    finally:
        salt.pillar.compile_template = render
    return pillar.sources


# A template may print.
with open(os.dup(1), "w") as replies:
    os.dup2(2, 1)
    for line in sys.stdin:
        asked = json.loads(line)
        print(json.dumps({"id": asked["id"], "sources": trace(asked)}), file=replies, flush=True)
