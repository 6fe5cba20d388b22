"""The settings of the master and the minion, and the tree's own modules for each."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import sys
from glob import glob
from pathlib import Path

import salt.config
import salt.fileclient
import salt.minion
import salt.utils.extmods
import salt.utils.url
from dnsb_call import own_modules

from . import memo, report
from .work import CACHE, REQUEST, WORK, wrap

ON_A_MINION = ("grains", "matchers", "modules", "renderers", "serializers", "sdb", "states", "utils")
# What a minion takes from its master's settings.
_OF_MASTER = (
    *("renderer", "failhard", "state_top", "state_top_saltenv", "nodegroups", "top_file_merging_strategy"),
    *("env_order", "default_top", "jinja_env", "jinja_sls_env", "jinja_lstrip_blocks", "jinja_trim_blocks"),
    *("file_ignore_regex", "file_ignore_glob", "state_auto_order"),
    *("fileserver_followsymlinks", "fileserver_ignoresymlinks"),
)


def server_opts(root=""):
    role = REQUEST["role"]
    return getattr(salt.config, f"{role}_config")(f"{root}/etc/salt/{role}")


def prepared_server():
    """With the tree's modules for the pillar and the classifier, as the service has them after its start."""
    opts = server_opts()
    os.makedirs(opts["cachedir"], exist_ok=True)
    if opts["fileserver_backend"] == ["roots"]:
        # The roots need no update, which would walk them all.
        opts["__fs_update"] = True
    local = dict(opts, file_client="local", fileserver_backend=["roots"], grains={})
    with _locked(f"{opts['cachedir']}/dnsb-sync"):
        for kind in _kinds(opts, (*ON_A_MINION, "pillar", "tops", "runners"), ["base"]):
            salt.utils.extmods.sync(local, kind)
    return opts


def real_minion():
    # States may have set grains and settings. Those that came from the lab are each side's own.
    for path in glob("/etc/salt/grains") + glob("/etc/salt/minion.d/*.conf"):
        if path not in REQUEST["of_the_lab"]:
            os.makedirs(f"{WORK}/node{os.path.dirname(path)}", exist_ok=True)
            shutil.copy(path, f"{WORK}/node{path}")
    opts = salt.config.minion_config(f"{WORK}/node/etc/salt/minion")
    has_tree = os.path.isdir(f"{WORK}/server")
    _make_private(opts, server_opts(f"{WORK}/server") if has_tree else None, f"{WORK}/server")
    # Files come from the folder. All else, such as the mine, still comes from the master that runs.
    if REQUEST["role"] == "master" and REQUEST["live"]:
        running = salt.config.minion_config("/etc/salt/minion")
        opts.update(salt.minion.resolve_dns(dict(running, retry_dns=0)), master_tries=1, file_client="remote")
    return opts


def listed_minion(server):
    """That of a master has Salt's defaults. That of a masterless node has this one's settings."""
    os.makedirs(f"{WORK}/node/etc/salt")
    own = f"{WORK}/node/etc/salt/minion"
    Path(own).write_text(json.dumps({"id": "listed", **REQUEST["settings"]}))
    opts = salt.config.minion_config(own) if REQUEST["role"] == "master" else server_opts()
    opts["conf_file"] = own
    return _make_private(opts, server, "")


def _make_private(opts, server, root):
    opts.update(cachedir=CACHE, sock_dir=f"{WORK}/sock", file_roots={}, fileserver_backend=["roots"])
    opts.update(grains_cache=False, minion_pillar_cache=False, file_client="local", __fs_update=True)
    _use_modules(opts, f"{CACHE}/extmods")
    # Formulas ask this how they are being run.
    opts["__cli"] = "salt-call"
    os.makedirs(CACHE)
    if server:
        opts.update({key: server[key] for key in _OF_MASTER if key in server})
        for name, roots in server["file_roots"].items():
            opts["file_roots"][name] = [path for one in roots for path in sorted(glob(f"{root}{one}"))]
        if others := set(server["fileserver_backend"]) - {"roots"}:
            sys.exit(f"dnsb compiles only from the file server's roots, not {', '.join(sorted(others))}")
    if "question" not in REQUEST:
        # Then an `order` is one that the user wrote, and each state stays as it is written.
        opts.update(state_auto_order=False, state_aggregate=False)
    return opts


def serve_locally():
    """Has files come from the trees in this container, and notes which are read."""

    def client(get_file_client, opts, pillar=False, **kwargs):
        return get_file_client(opts, True) if pillar else salt.fileclient.FSClient(opts)

    def get_file(get, client, path, dest="", makedirs=False, saltenv="base", gzip=None, cachedir=None):
        def fetch():
            bare, environment = salt.utils.url.parse(path)
            load = {"cmd": "_file_find", "path": bare, "saltenv": environment or saltenv}
            served = client.channel.send(load).get("path")
            return served and os.path.realpath(served), get(
                client, path, dest, makedirs, saltenv, gzip, cachedir
            )

        key = "file", path, saltenv, client.opts["cachedir"]
        served, copy = fetch() if dest or cachedir else memo.remembered(key, fetch)
        if copy and not os.path.exists(copy):
            served, copy = fetch()
        if served:
            report.reached.add(served)
        return copy

    def find_pillar_file(find, *args, **kwargs):
        if (found := find(*args, **kwargs))["path"]:
            report.reached.add(os.path.realpath(found["path"]))
        return found

    wrap(salt.fileclient, "get_file_client", client)
    wrap(salt.fileclient.FSClient, "get_file", get_file)
    wrap(salt.fileclient.PillarClient, "_find_file", find_pillar_file)


def has_modules(opts):
    return bool(_kinds(opts, ON_A_MINION, opts["file_roots"]))


def sync(opts, environments):
    """Gives a minion the modules of these environments. Nodes that have the same share a folder."""
    folder = f"{CACHE}/synced-{hashlib.sha256(repr(environments).encode()).hexdigest()[:8]}"
    _use_modules(opts, f"{folder}/extmods")
    done = Path(folder, "notes.json")
    if not done.exists():
        with _locked(folder):
            if not done.exists():
                _fetch(opts, environments, done)
    return json.loads(done.read_text())


def _fetch(opts, environments, done):
    """In a fork: it tries each module, and the node that comes first must not differ from the others."""
    if not (kinds := _kinds(opts, (*ON_A_MINION, "returners", "beacons", "engines"), environments)):
        notes = []
    elif (pid := os.fork()) == 0:
        try:
            said = len(report.logged)
            for kind in kinds:
                salt.utils.extmods.sync(opts, kind, saltenv=list(environments))
            notes = [*report.logged[said:], *own_modules.faults(opts["extension_modules"], after_a_run=False)]
            Path(f"{done}.new").write_text(json.dumps(notes))
        finally:
            os._exit(0)
    else:
        os.waitpid(pid, 0)
        ended = [{"level": "error", "message": "a module of the tree ends Salt as it is loaded"}]
        notes = json.loads(Path(f"{done}.new").read_text()) if os.path.exists(f"{done}.new") else ended
    done.parent.mkdir(exist_ok=True)
    Path(f"{done}.new").write_text(json.dumps(notes))
    os.rename(f"{done}.new", done)


def _use_modules(opts, folder):
    opts.update(extension_modules=folder, utils_dirs=[f"{folder}/utils"])


def _kinds(opts, kinds, environments):
    by_name = opts["file_roots"]
    roots = [root for name in environments for root in by_name.get(name, by_name.get("__env__", ()))]
    return [kind for kind in kinds if any(os.path.isdir(f"{root}/_{kind}") for root in roots)]


@contextlib.contextmanager
def _locked(path):
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
