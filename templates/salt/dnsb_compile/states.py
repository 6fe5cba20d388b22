"""The minion's part of a compile: from its top file to what each of its states would do."""

import copy
import fnmatch
import re

import salt.exceptions
import salt.pillar
import salt.state

from . import container, judge, report, run_time, settings
from .report import Failed
from .state_files import Files
from .work import REQUEST, plain, wrap

_REQUISITES = {
    kind + suffix
    for kind in ("require", "watch", "onchanges", "onfail", "prereq", "prerequired", "listen", "use")
    for suffix in ("", "_in", "_any", "_all")
}
# How Salt's errors name the state that they are about, and a word of its faulty line.
_ABOUT = [
    re.compile(pattern)
    for pattern in (
        r"requisite \[\w+: \(\w+: (?P<word>.*)\)\] in state \[(?P<name>.*)\] in SLS \[(?P<sls>.*)\]",
        r"in state \[(?P<name>.*)\] in SLS \[(?P<sls>.*)\]",
        r"\{'SLS': '(?P<sls>.*?)', 'ID': '(?P<id>.*?)'",
        r"conflicting ID is '(?P<id>.*)' and is found in SLS '.*' and SLS '(?P<env>[^:]*):(?P<sls>.*?)'",
        r"Cannot extend ID '(?P<word>.*)' in '(?P<env>[^:]*):(?P<sls>.*?)'",
        r'SLS "(?P<sls>.*?)" ID "(?P<id>.*?)"',
        r"(?:ID|[Ss]tate) '?(?P<id>[^']+?)'? in SLS '?(?P<sls>[\w.-]*\w)",
        r"No matching sls found for '(?P<word>.*)' in env '(?P<env>.*)'",
    )
]
_INCLUDED = re.compile(r"Specified SLS (?:\S+: )?(?:\S*\.)?(\S+) ")


def use_given(pillar_for, tops):
    """Stands in for the master. `pillar_for` takes a pillar environment, or None."""

    class Given:
        def __init__(self, *args, pillarenv=None, **kwargs):
            self._environment = pillarenv

        def compile_pillar(self):
            return copy.deepcopy(pillar_for(self._environment))

        def destroy(self):
            pass

    salt.pillar.get_pillar = Given
    salt.state.BaseHighState._master_tops = lambda self: copy.deepcopy(tops)


def environments(opts, pillar):
    """Those whose modules a highstate fetches."""
    if len(opts["file_roots"]) < 2 or REQUEST.get("states") or not settings.has_modules(opts):
        return ["base"]
    highstate = _highstate(opts, pillar)
    return list(_matches(highstate)) or ["base"]


def _highstate(opts, pillar):
    own = copy.deepcopy(pillar)
    return salt.state.HighState(dict(opts, pillar=own), initial_pillar=own)


def _matches(highstate):
    if names := REQUEST.get("states"):
        return {highstate.opts["saltenv"] or "base": list(names)}
    asked = len(report.asked)
    try:
        top = highstate.get_top()
    except salt.exceptions.SaltRenderError as failure:
        error = {"message": f"Unable to render top file: {failure.error}", **report.here(failure)}
        raise Failed({"errors": [{"sls": "top", "more": container.because(asked), **error}]}) from None
    if errors := highstate.verify_tops(top):
        raise Failed({"errors": [{"message": text, "sls": "top"} for text in errors]})
    return highstate.top_matches(top)


def compile_states(opts, pillar):
    highstate = _highstate(opts, pillar)
    highstate.push_active()
    state, matches = highstate.state, _matches(highstate)
    answer = {"classes": _classes(highstate, matches)}
    highstate.get_top = lambda **kwargs: {}
    highstate.top_matches = lambda top: matches
    written, compiled, origins = {}, [], {}

    def render_state(render, sls, environment, *args, **kwargs):
        asked = len(report.asked)
        data, errors = render(sls, environment, *args, **kwargs)
        for text in errors:
            # That an SLS is missing is the fault of the one that names it.
            if f"Specified SLS {sls} in saltenv" not in text:
                more = container.because(asked) if text.startswith("Rendering SLS") else ""
                word = _INCLUDED.search(text)
                origins.setdefault(
                    text, {"sls": sls, "env": environment, "word": word and word[1], "more": more}
                )
        return data, errors

    def compile_high_data(compile_, high, *args, **kwargs):
        written.update(copy.deepcopy(high))
        result = compile_(high, *args, **kwargs)
        compiled.extend(result[0] if isinstance(result, tuple) else result)
        # Before 3008, Salt drops this only from a state that has an order, as each has in a run.
        for chunk in compiled:
            chunk.pop("name_order", None)
        return result

    wrap(highstate, "render_state", render_state)
    wrap(state, "compile_high_data", compile_high_data)
    errors = [text for text in highstate.compile_low_chunks() if not isinstance(text, dict)]
    chunks = [run_time.with_slots(state, chunk) for chunk in compiled]
    files, states = Files(highstate, pillar, chunks), {}
    for chunk in chunks:
        given = _given(written, chunk)
        found = _arguments(chunk, given)
        if judge.check_call(state, chunk, chunks):
            files.filled(chunk, found)
        title = f"{chunk['__id__']}: {chunk['name']}" if given.get("names") else chunk["__id__"]
        states[f"{chunk['state']}.{chunk['fun']}[{title}]"] = found
    if errors:
        return answer | {"errors": [_located(text, origins, written, chunks) for text in errors]}
    judge.check_requisites(state, compiled)
    if REQUEST["in_full"]:
        reads = run_time.Reads(state, chunks, pillar, files.unknown)
        # Each value stays under its own name, which may tell that it is a secret.
        answer["states"] = states | {f"Pillar[{key}]": {key: pillar[key]} for key in reads.pillar()}
        answer["grains_read"] = reads.grains()
    return answer | {"size": len(chunks)}


def _classes(highstate, matches):
    def expanded(environment, pattern):
        known = next((name for name in (environment, "__env__") if name in highstate.avail), None)
        return fnmatch.filter(highstate.avail[known] if known else [], pattern) or [pattern]

    return {
        environment: list(
            dict.fromkeys(sls for pattern in patterns for sls in expanded(environment, pattern))
        )
        for environment, patterns in matches.items()
    }


def _located(text, origins, high, chunks):
    where = dict(origins.get(text, {}))
    if not text.startswith("Rendering SLS") and (
        about := next(filter(None, (p.search(text) for p in _ABOUT)), None)
    ):
        where.update({"sls": "top"} | about.groupdict())
        if name := where.pop("name", None):
            named = (c for c in chunks if (str(c["name"]), c.get("__sls__")) == (name, where["sls"]))
            where["id"] = next(named, {}).get("__id__", name)
        if isinstance(body := high.get(where.get("id")), dict):
            where.setdefault("env", body.get("__env__"))
    return {"message": text, **where, **report.in_traceback(text)}


def _given(high, chunk):
    arguments = (one for one in high[chunk["__id__"]][chunk["state"]] if isinstance(one, dict))
    return {key: value for one in arguments for key, value in one.items()}


def _arguments(chunk, given):
    """Without what only says where the state stands. An `order` counts if the user wrote it."""
    left_out = ("state", "fun", "order")
    found = {
        key: value for key, value in chunk.items() if key not in left_out and not str(key).startswith("__")
    }
    if found["name"] == chunk["__id__"]:
        del found["name"]
    if "order" in given:
        found["order"] = given["order"]
    for key in _REQUISITES & set(found):
        if isinstance(found[key], list):
            found[key] = sorted(found[key], key=lambda one: str(plain(one)))
    return found
