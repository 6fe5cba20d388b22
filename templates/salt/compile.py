"""Run by Salt's Python, with a temporary folder. It compiles nodes, and calls no state function.

For a real minion, the steps `grains` and `states` run on it, and write only in that folder: `node/` has the
minion's settings, and `server/` the master's, with its state trees. The step `pillar` runs in a copy of the
master. The step `listed` does all for nodes that have no container, in such a copy.
"""

import base64
import contextlib
import json
import sys

# Salt's Jinja filters come from the modules that salt-call has imported by the time that it renders.
import salt.cli.caller
import salt.config
import salt.fileclient
import salt.loader
import salt.payload
from dnsb_call.decrypted import follow_gpg
from dnsb_call.notes import SALT
from dnsb_compile import (
    container,
    forks,
    listed,
    memo,
    offers,
    report,
    settings,
    shortcuts,
    state_functions,
    states,
)
from dnsb_compile.served import serve
from dnsb_compile.work import REQUEST, WORK, plain

with contextlib.suppress(ImportError):
    import salt.utils.secret

    # Salt 3008 would give stars in place of the pillar's values.
    salt.utils.secret.mask_pillar.set(False)


def with_modules(opts, pillar):
    """Gives a real minion the modules that a highstate would fetch."""
    notes = settings.sync(opts, ["base"])
    if (environments := states.environments(opts, pillar)) != ["base"]:
        notes = settings.sync(opts, environments)
    report.logged[:] = notes
    report.listen(opts["extension_modules"])


def grains_step():
    def gather(opts):
        states.use_given(lambda environment: {}, {})
        if len(opts["file_roots"]) > 1:
            opts["grains"] = salt.loader.grains(opts)
        # With no pillar yet, the top file may not render. The step `states` is the judge of that.
        with contextlib.suppress(report.Failed):
            with_modules(opts, {})
        return {"grains": salt.loader.grains(opts)}

    return gather, [settings.real_minion()]


def pillar_step():
    server = settings.prepared_server()
    shortcuts.install()

    def one(name):
        minion = salt.config.minion_config(f"{WORK}/{name}/node/etc/salt/minion")
        minion["grains"] = dict(REQUEST["grains"][name], id=minion["id"])
        # In Salt's own format, which keeps bytes and numeric keys.
        return {"given": base64.b64encode(salt.payload.dumps(serve(server, minion))).decode()}

    return one, REQUEST["grains"]


def states_step():
    def one(opts):
        pillar, tops = salt.payload.loads(base64.b64decode(REQUEST["given"]))
        opts["grains"] = grains = REQUEST["grains"]
        if isinstance(grains.get("osrelease_info"), list):
            grains["osrelease_info"] = tuple(grains["osrelease_info"])
        states.use_given(lambda environment: pillar, tops)
        with_modules(opts, pillar)
        return states.compile_states(opts, pillar)

    return one, [settings.real_minion()]


def listed_step():
    server = settings.prepared_server()
    minion = settings.listed_minion(server)
    shortcuts.install()
    # What each fork would otherwise find out by itself.
    client = salt.fileclient.get_file_client(minion)
    for environment in client.envs():
        client.file_list(environment)
    for kind in ("modules", "states"):
        offers.by_name(f"{SALT}{kind}")
    container.watch()
    return lambda node: listed.compile_listed(server, minion, node), REQUEST["nodes"]


def main():
    # A module of the tree must not find this folder's.
    del sys.path[0]
    follow_gpg(report.secrets.append)
    settings.serve_locally()
    container.never_fold()
    state_functions.install()
    steps = {"grains": grains_step, "pillar": pillar_step, "states": states_step, "listed": listed_step}
    work, jobs = steps[REQUEST["step"]]()
    memo.settle()
    report.reached.clear()
    # Each is written as it comes, so that no more of them are in memory than there are cores.
    with open(f"{WORK}/answer.json", "w", buffering=1) as out:
        out.write('{"answers": {\n')
        for count, (number, answer) in enumerate(forks.answers(work, jobs)):
            out.write(f'{"," if count else ""}"{number}": {answer}\n')
        out.write(f'}}, "changed": {json.dumps(plain(container.changed()))}}}\n')


main()
