"""Run by Salt's Python, with the role. Prints [setting, name, reason] for each module that does not load."""

import json
import sys

import salt.config
import salt.loader

role = sys.argv[1]
opts = getattr(salt.config, f"{role}_config")(f"/etc/salt/{role}")
opts["grains"] = {} if role == "master" else salt.loader.grains(opts)
entries = opts.get("ext_pillar") if isinstance(opts.get("ext_pillar"), list) else []
wanted = {
    "ext_pillar": [name for entry in entries if isinstance(entry, dict) for name in entry],
    "master_tops": list(opts.get("master_tops") or ()),
}
missing = []
for setting, names in wanted.items():
    if names:
        loaded = salt.loader.pillars(opts, {}) if setting == "ext_pillar" else salt.loader.tops(opts)
        for name in names:
            if name not in loaded:
                reason = loaded._dict.missing_modules.get(name)
                missing.append([setting, name, reason and str(reason)])
print(json.dumps(missing))
