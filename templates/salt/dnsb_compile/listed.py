"""Compiles a node that has no container, from its grains to its states, in the copy of its master."""

import copy
import hashlib
import sys

import salt.loader
import salt.state
import salt.version
import zmq
from dnsb_call.observer import plain

from . import addresses, container, report, settings, states
from .served import pillar_of, serve
from .work import REQUEST

_GRAINS = salt.loader.grains


def compile_listed(server, minion, node):
    opts = dict(minion, id=node["id"])
    if REQUEST["has_python"]:
        container.watch_python()
    pillar = _prepare(server, opts, node, ["base"])
    if (environments := states.environments(opts, pillar)) != ["base"]:
        del report.logged[:]
        pillar = _prepare(server, opts, node, environments)
    if "question" in REQUEST:
        return {"value": _ask(opts, pillar, **REQUEST["question"])}
    return states.compile_states(opts, pillar)


def _prepare(server, opts, node, environments):
    """Gives `opts` its modules and grains. Returns the pillar."""
    report.logged.extend(settings.sync(opts, environments))
    report.listen(opts["extension_modules"])
    container.standing_in = "node"
    grains = opts["grains"] = _grains(opts, node)
    container.standing_in = "master" if REQUEST["role"] == "master" else "node"
    pillar, tops = serve(server, opts)
    container.standing_in = "node"
    report.listen(opts["extension_modules"])

    def pillar_for(environment):
        return pillar if environment in (None, opts["pillarenv"]) else pillar_of(server, opts, environment)

    states.use_given(pillar_for, tops)
    salt.loader.grains = lambda *args, **kwargs: copy.deepcopy(grains)
    return pillar


def _grains(opts, node):
    """The platform's, then those of the tree's `_grains`, then the node's own."""
    platform = REQUEST["platforms"][node["platform"]]
    host, _, domain = node["id"].partition(".")
    core = {
        "saltversion": salt.version.__version__,
        "saltversioninfo": list(salt.version.__version_info__),
        "pythonversion": list(sys.version_info),
        "zmqversion": zmq.zmq_version(),
        **copy.deepcopy(platform["grains"]),
        **{"id": node["id"], "fqdn": node["id"], "host": host, "domain": domain},
        **{"nodename": host, "localhost": host},
        "server_id": int(hashlib.sha256(node["id"].encode()).hexdigest(), 16) % 2**31,
    }
    if isinstance(core.get("osrelease_info"), list):
        core["osrelease_info"] = tuple(core["osrelease_info"])
    container.take_name(core | node["grains"])
    addresses.take(platform["grains"], node["grains"])
    if settings.has_modules(opts):
        core = _with_custom(opts, core | node["grains"], platform["grains"] if platform["is_file"] else {})
    return core | copy.deepcopy(node["grains"])


def _with_custom(opts, core, of_a_host):
    """Salt runs the tree's functions, with `core` in place of its own, which would describe the container."""

    class Functions(dict):
        def __getattr__(self, name):
            return getattr(loader, name)

    def custom(function):
        def called(**kwargs):
            asked = len(report.asked)
            grains = function(**kwargs)
            if isinstance(grains, dict) and len(report.asked) > asked:
                # What a real host has said is worth more than what the container says.
                return {name: of_a_host.get(name, value) for name, value in grains.items()}
            return grains

        called.__wrapped__ = function.func
        return called

    loader = salt.loader.grain_funcs(dict(opts, grains=core), context={})
    loader.file_mapping = {
        stem: entry for stem, entry in loader.file_mapping.items() if report.is_users(entry[0])
    }
    functions = Functions({"core.listed": lambda: core, **{name: custom(loader[name]) for name in loader}})
    grain_funcs, salt.loader.grain_funcs = salt.loader.grain_funcs, lambda *args, **kwargs: functions
    try:
        return _GRAINS({key: value for key, value in opts.items() if key != "conf_file"})
    finally:
        salt.loader.grain_funcs = grain_funcs


def _ask(opts, pillar, function, arguments):
    """Calls a function of warm/extensions, as salt-call does on a real minion."""
    opts.update(pillar=copy.deepcopy(pillar), autoload_dynamic_modules=False, local=True)
    opts["module_dirs"] = [*opts["module_dirs"], REQUEST["extensions"]]
    # `order` mocks a run, which would still let each module prepare the system.
    salt.state.State._mod_init = lambda state, low: None
    salt.state.State._mod_aggregate = lambda state, low, *args: low
    functions = salt.loader.minion_mods(opts, {}, utils=salt.loader.utils(opts))
    return plain(functions[function](**arguments))
