"""A Salt execution module. It asks what would take several runs of salt-call, in a process of its own."""

# Salt's loader provides __opts__, __pillar__ and __salt__.
# ruff: noqa: F821

import copy
import fnmatch
import json
from pathlib import Path

import salt.defaults.events
import salt.state
import salt.template
import salt.utils.event
import salt.utils.state
import salt.utils.yaml

_REFRESH_SECONDS = 30
# The renderers that make text of text.
_TEMPLATES = ("jinja", "mako", "wempy", "cheetah", "genshi")


def top():
    """The top data, and each of the two parts that Salt made it from. A list holds Salt's errors."""
    with salt.state.HighState(
        salt.utils.state.get_sls_opts(__opts__), initial_pillar=__pillar__.value()
    ) as state:
        data = state.get_top()
        if errors := state.verify_tops(data):
            return errors
        external = state._master_tops()
        state._master_tops = lambda: copy.deepcopy(external)
        merged = state.top_matches(copy.deepcopy(data))
        state._master_tops = dict
        parts = {"merged": merged, "top_file": state.top_matches(data), "external": external}
        _fetch_modules(state, merged)
        parts = {name: _expanded(state, part) for name, part in parts.items()}
        missing = [
            f"No matching sls found for '{sls}' in env '{environment}'"
            for environment, names in parts["merged"].items()
            for sls in names
            if sls not in _available(state, environment) and not state.client.get_state(sls, environment)
        ]
        return missing or parts


def _available(state, environment):
    known = [name for name in (environment, "__env__") if name in state.avail]
    return state.avail[known[0]] if known else []


def _expanded(state, part):
    return {
        environment: [
            sls for glob in globs for sls in fnmatch.filter(_available(state, environment), glob) or [glob]
        ]
        for environment, globs in part.items()
    }


def _fetch_modules(state, matches):
    """As a highstate does once it has read the top file. Salt's `show` functions do not."""
    if any(name.startswith("_") for environment in matches for name in state.client.file_list(environment)):
        state.load_dynamic(matches)


def show(function, mods=None, saltenv=None):
    """One of Salt's `show` functions, with the modules that a run would have."""
    render = salt.state.BaseHighState.render_highstate

    def with_modules(state, matches, *args, **kwargs):
        salt.state.BaseHighState.render_highstate = render
        _fetch_modules(state, matches)
        return render(state, matches, *args, **kwargs)

    if not mods:
        salt.state.BaseHighState.render_highstate = with_modules
    return __salt__[function](*([mods] if mods else []), **({"saltenv": saltenv} if saltenv else {}))


def render(mods, saltenv=None):
    """The text that the templates of an SLS make, and its data or YAML's complaint. A list holds errors."""
    opts = salt.utils.state.get_sls_opts(__opts__, **({"saltenv": saltenv} if saltenv else {}))
    saltenv = opts["saltenv"] or "base"
    with salt.state.HighState(opts, initial_pillar=__pillar__.value()) as state:
        if not (path := state.client.get_state(mods, saltenv).get("dest")):
            return [f"No matching sls found for '{mods}' in env '{saltenv}'"]
        state.push_active()
        try:
            made, following = _first_stages(state.state, path, saltenv, mods)
        except Exception as failure:
            return [f"Rendering SLS '{saltenv}:{mods}' failed: {failure}"]
        finally:
            state.pop_active()
    if hasattr(made, "getvalue"):
        made = made.getvalue()
    if not isinstance(made, str):
        data = json.loads(json.dumps(made, default=repr))
        return {
            "text": salt.utils.yaml.safe_dump(data, default_flow_style=False) if data else "",
            "data": data,
        }
    try:
        return {"text": made, "data": salt.utils.yaml.safe_load(made) if following == "yaml" else None}
    except salt.utils.yaml.YAMLError as failure:
        mark = getattr(failure, "problem_mark", None)
        problem = str(getattr(failure, "problem", None) or failure)
        return {"text": made, "fault": {"message": problem, "line": mark and mark.line + 1}}


def _first_stages(state, path, saltenv, sls):
    """Renders up to the stage that reads text as data, and names that. An SLS in Python has only data."""
    shebang, following = salt.template.template_shebang, []

    def shortened(*args, **kwargs):
        # What this file imports is rendered in full.
        salt.template.template_shebang = shebang
        pipe = shebang(*args, **kwargs)
        names = [function.__module__.rpartition(".")[2] for function, _ in pipe]
        end = next((at for at, name in enumerate(names) if name not in _TEMPLATES), len(pipe))
        following.extend(names[end:])
        return pipe if not end and following[:1] not in (["yaml"], ["json"]) else pipe[:end] or [(_as_is, "")]

    salt.template.template_shebang = shortened
    allowed = (state.opts[key] for key in ("renderer", "renderer_blacklist", "renderer_whitelist"))
    made = salt.template.compile_template(path, state.rend, *allowed, saltenv, sls, rendered_sls=set())
    return made, following[0] if following else None


def _as_is(text, *args, **kwargs):
    return text


def pillar():
    """The pillar that a run would have, and what the master needs to make it again."""
    from dnsb_call.observer import plain

    # Salt 3008 would mask every value of its own classes.
    data = plain(__pillar__.value())
    environments = {key: __opts__.get(key) for key in ("saltenv", "pillarenv")}
    return {"pillar": data, "grains": __opts__["grains"], "minion": __opts__["id"], **environments}


def order(mods=None, saltenv=None):
    """High data, low data and a run that calls no state function. A list holds Salt's errors."""
    seen = {"high": {}, "low": [], "failhard": False}

    def keep(method, name):
        original = getattr(salt.state.State, method)

        def keeping(state, data, *args, **kwargs):
            # The states of `listen` follow in a call of their own.
            if not seen[name]:
                seen.update({name: copy.deepcopy(data), "failhard": bool(state.opts.get("failhard"))})
            return original(state, data, *args, **kwargs)

        setattr(salt.state.State, method, keeping)

    keep("call_high", "high")
    keep("call_chunks", "low")
    # A mocked run would still run these commands, and stop for a state that only a real run makes work.
    salt.state.State._run_check = salt.state.State._run_check_cmd = lambda state, low: {}
    salt.state.State.check_failhard = lambda state, low, running: False
    salt.state.State.verify_retry_data = lambda state, retry: {"until": True, "attempts": 1}
    run = __salt__["state.apply"](mods, mock=True, test=False, **({"saltenv": saltenv} if saltenv else {}))
    return {**seen, "run": run} if isinstance(run, dict) else run


def refresh(daemon=True, clear=False):
    """Has the daemon read its modules, grains and pillar again, and fills the mine. False if it is silent."""
    done = not daemon or _refresh_daemon()
    record = Path(__opts__["cachedir"], "dnsb-mine-keys")
    earlier = json.loads(record.read_text()) if record.exists() else []
    data = check_mine()
    mine = _mine_module()
    # Salt hands its data to the daemon, and does not wait until the master has it.
    mine["_mine_send"] = mine["_mine_get"]
    if data or clear:
        mine["_mine_store"](data, clear)
    # What a state sent with `mine.send` stays.
    for key in set(earlier) - set(data):
        __salt__["mine.delete"](key)
    record.write_text(json.dumps(list(data)))
    return done


def _refresh_daemon():
    with salt.utils.event.get_event("minion", opts=__opts__, listen=True) as bus:
        __salt__["event.fire"]({"clean_cache": True}, "pillar_refresh")
        tag = salt.defaults.events.MINION_PILLAR_REFRESH_COMPLETE
        return bool(bus.get_event(tag=tag, wait=_REFRESH_SECONDS))


def check_mine():
    """What the functions of the mine give, which is not stored. Salt logs each that fails."""
    wanted = __salt__["config.merge"]("mine_functions", {}) if __opts__["mine_enabled"] else {}
    data, mine = {}, _mine_module()
    store, mine["_mine_store"] = mine["_mine_store"], lambda found, clear: data.update(found)
    if wanted:
        __salt__["mine.update"]()
    mine["_mine_store"] = store
    mark = Path(__opts__["cachedir"], "dnsb-mine-fails")
    if len(data) < len(wanted or ()):
        mark.touch()
    else:
        mark.unlink(missing_ok=True)
    return data


def _mine_module():
    return __salt__["mine.update"].__globals__
