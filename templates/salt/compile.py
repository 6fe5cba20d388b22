"""Run by Salt's Python for `dnsb diff`, with a temporary folder. It calls no state function.

The steps `grains` and `states` run on the minion, and write only in that folder: `node/` has the minion's
settings, and `server/` the master's, with its state trees. The step `pillar` runs in a copy of the master.
"""

import base64
import contextlib
import copy
import json
import logging
import multiprocessing
import os
import shutil
import sys
from glob import glob
from pathlib import Path

import salt.config
import salt.exceptions
import salt.fileclient
import salt.loader
import salt.minion
import salt.payload
import salt.pillar
import salt.state
import salt.utils.data
import salt.utils.dictupdate
import salt.utils.extmods
import salt.utils.stringutils
import salt.utils.templates
import salt.utils.url
from decrypted import follow_gpg
from state_files import Files, contents

with contextlib.suppress(ImportError):
    import salt.utils.secret

    # Salt 3008 would give stars in place of the pillar's values.
    salt.utils.secret.mask_pillar.set(False)

WORK = sys.argv[1]
REQUEST = json.loads(Path(WORK, "request.json").read_text())
MODULES = ("grains", "matchers", "modules", "renderers", "serializers", "sdb", "states", "utils")
# What a minion takes from its master's settings.
OF_MASTER = (
    *("renderer", "failhard", "state_top", "state_top_saltenv", "nodegroups", "top_file_merging_strategy"),
    *("env_order", "default_top", "jinja_env", "jinja_sls_env", "jinja_lstrip_blocks", "jinja_trim_blocks"),
    *("file_ignore_regex", "file_ignore_glob"),
)
REQUISITES = {
    kind + suffix
    for kind in ("require", "watch", "onchanges", "onfail", "prereq", "prerequired", "listen", "use")
    for suffix in ("", "_in", "_any", "_all")
}
secrets = []


class Logged(logging.Handler):
    """Salt only logs some failures, and goes on as if there were nothing to do."""

    FATAL = ("Unable to render top file", "Top function", "Failed to load ext_pillar")
    errors = []

    def emit(self, record):
        if record.getMessage().startswith(self.FATAL):
            self.errors.append(record.getMessage())


def unmoved(text):
    """With the paths of a real run."""
    for ours, real in (("cache", "/var/cache/salt/minion"), ("server", ""), ("node", "")):
        text = text.replace(f"{WORK}/{ours}", real)
    return text.replace(WORK, "/tmp")


def plain(value):
    if isinstance(value, dict):
        return {str(key): plain(inner) for key, inner in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(inner) for inner in value]
    if isinstance(value, (set, frozenset)):
        return sorted(map(plain, value), key=str)
    if isinstance(value, bytes):
        return contents(value)
    return value if value is None or isinstance(value, (bool, int, float)) else unmoved(str(value))


def server_opts(root=""):
    role = REQUEST["role"]
    return getattr(salt.config, f"{role}_config")(f"{root}/etc/salt/{role}")


def sync(opts, kinds, environments):
    """Fetches the tree's own modules. Returns whether there are any."""
    roots = [root for roots in opts["file_roots"].values() for root in roots]
    kinds = [kind for kind in kinds if any(os.path.isdir(f"{root}/_{kind}") for root in roots)]
    for kind in kinds:
        salt.utils.extmods.sync(opts, kind, saltenv=list(environments))
    return bool(kinds)


def minion_opts():
    # States may have set grains and settings. Those that came from the lab are each side's own.
    for path in glob("/etc/salt/grains") + glob("/etc/salt/minion.d/*.conf"):
        if path not in REQUEST["of_the_lab"]:
            os.makedirs(f"{WORK}/node{os.path.dirname(path)}", exist_ok=True)
            shutil.copy(path, f"{WORK}/node{path}")
    opts = salt.config.minion_config(f"{WORK}/node/etc/salt/minion")
    opts.update(cachedir=f"{WORK}/cache", extension_modules=f"{WORK}/cache/extmods", sock_dir=f"{WORK}/sock")
    opts.update(utils_dirs=[f"{WORK}/cache/extmods/utils"], file_roots={}, fileserver_backend=["roots"])
    opts.update(grains_cache=False, minion_pillar_cache=False, state_auto_order=False, state_aggregate=False)
    # Formulas ask this how they are being run.
    opts["__cli"] = "salt-call"
    os.makedirs(opts["cachedir"])
    if os.path.isdir(f"{WORK}/server"):
        server = server_opts(f"{WORK}/server")
        opts.update({key: server[key] for key in OF_MASTER if key in server})
        for name, roots in server["file_roots"].items():
            opts["file_roots"][name] = [
                path for root in roots for path in sorted(glob(f"{WORK}/server{root}"))
            ]
        if others := set(server["fileserver_backend"]) - {"roots"}:
            sys.exit(f"dnsb diff reads only the file server's roots, not {', '.join(sorted(others))}")
    # Files come from the folder. All else, such as the mine, still comes from the master that runs.
    salt.fileclient.get_file_client = lambda opts, pillar=False: salt.fileclient.FSClient(opts)
    if REQUEST["role"] == "master" and REQUEST["live"]:
        running = salt.config.minion_config("/etc/salt/minion")
        opts.update(salt.minion.resolve_dns(dict(running, retry_dns=0)), master_tries=1)
    else:
        opts["file_client"] = "local"
    return opts


def highstate(opts, pillar, tops):
    class Given:
        def __init__(self, *args, **kwargs):
            pass

        def compile_pillar(self):
            return copy.deepcopy(pillar)

        def destroy(self):
            pass

    salt.pillar.get_pillar = Given
    salt.state.BaseHighState._master_tops = lambda self: tops
    return salt.state.HighState(dict(opts, pillar=copy.deepcopy(pillar)))


def environments(opts, pillar, tops):
    """Those whose modules a highstate fetches."""
    if not any(
        glob(f"{root}/_*/") for name, roots in opts["file_roots"].items() if name != "base" for root in roots
    ):
        return ["base"]
    state = highstate(opts, pillar, tops)
    return list(state.top_matches(state.get_top())) or ["base"]


def grains_step():
    opts = minion_opts()
    if set(opts["file_roots"]) - {"base"}:
        opts["grains"] = salt.loader.grains(opts)
    sync(opts, MODULES, environments(opts, {}, {}))
    return plain(salt.loader.grains(opts))


def pillar_step():
    opts = server_opts()
    os.makedirs(opts["cachedir"], exist_ok=True)
    if REQUEST["role"] == "minion":
        sync(opts, (*MODULES, "pillar", "tops"), opts["file_roots"])
    # A process for each minion: Salt's loaders keep the grains that they first saw.
    with multiprocessing.get_context("fork").Pool(maxtasksperchild=1) as pool:
        return dict(zip(REQUEST["grains"], pool.map(serve, REQUEST["grains"], 1), strict=True))


def serve(name):
    opts, grains = server_opts(), REQUEST["grains"][name]
    minion = dict(salt.config.minion_config(f"{WORK}/{name}/node/etc/salt/minion"), grains=grains)
    if REQUEST["role"] == "minion":
        opts["grains"] = grains
    grains["id"] = minion["id"]
    compiler = salt.pillar.Pillar(
        opts, grains, minion["id"], minion["saltenv"], pillarenv=minion["pillarenv"]
    )
    pillar, tops = compiler.compile_pillar(), {}
    if opts.get("master_tops"):
        for module, top in salt.loader.tops(opts).items():
            if module in opts["master_tops"]:
                try:
                    tops = salt.utils.dictupdate.merge(
                        tops, top(opts=minion, grains=grains), merge_lists=True
                    )
                except Exception as failure:
                    Logged.errors.append(f"The master_tops module '{module}' failed: {failure}")
    answer = {"secrets": secrets, "pillar": plain(pillar)}
    if errors := pillar.get("_errors"):
        return answer | {"errors": ["Pillar failed to render", *plain(errors)]}
    if Logged.errors:
        return answer | {"errors": Logged.errors}
    # In Salt's own format, which keeps bytes and numeric keys.
    return answer | {"given": base64.b64encode(salt.payload.dumps([pillar, tops])).decode()}


def states_step():
    pillar, tops = salt.payload.loads(base64.b64decode(REQUEST["given"]))
    opts = dict(minion_opts(), grains=REQUEST["grains"])
    sync(opts, MODULES, environments(opts, pillar, tops))
    state = highstate(opts, pillar, tops)
    state.push_active()
    compile_high_data, written = state.state.compile_high_data, {}

    def keeping(high, *args, **kwargs):
        written.update(copy.deepcopy(high))
        return compile_high_data(high, *args, **kwargs)

    state.state.compile_high_data = keeping
    errors = state.verify_tops(state.get_top())
    chunks = errors or state.compile_low_chunks()
    if errors := Logged.errors + [chunk for chunk in chunks if not isinstance(chunk, dict)]:
        return {"errors": plain(errors), "secrets": secrets}
    files, states = Files(state, pillar), {}
    for chunk in chunks:
        given = {
            key: value
            for one in written[chunk["__id__"]][chunk["state"]]
            if isinstance(one, dict)
            for key, value in one.items()
        }
        title = f"{chunk['__id__']}: {chunk['name']}" if given.get("names") else chunk["__id__"]
        name = f"{chunk['state']}.{chunk['fun']}[{title}]"
        states[name] = files.filled(name, chunk, arguments(chunk, given))
    return plain({"states": states, "faults": files.faults, "secrets": secrets})


def arguments(chunk, given):
    """Without what only says where the state stands. An `order` counts if the user wrote it."""
    left_out = ("state", "fun", "order", "name_order")
    found = {
        key: value for key, value in chunk.items() if key not in left_out and not str(key).startswith("__")
    }
    if found["name"] == chunk["__id__"]:
        del found["name"]
    if "order" in given:
        found["order"] = given["order"]
    for key in REQUISITES & set(found):
        if isinstance(found[key], list):
            found[key] = sorted(found[key], key=lambda one: str(plain(one)))
    return copy.deepcopy(found)


logging.getLogger().addHandler(Logged(logging.ERROR))
follow_gpg(secrets.append)
answer = {"grains": grains_step, "pillar": pillar_step, "states": states_step}[REQUEST["step"]]()
Path(WORK, "answer.json").write_text(json.dumps(answer))
