"""Has Salt find what would fail in a run, with no state function called."""

import copy
import re
from pathlib import Path

import salt.exceptions
import salt.state
import salt.utils.args

from . import offers, report, run_time
from .work import REQUEST, listed

_BAD_REQUISITE = ("The following requisites were not found", "Recursive requisite found", "Referenced state")

# The functions of `file` that refuse a relative name.
_ABSOLUTE = (
    *("managed", "directory", "recurse", "symlink", "hardlink"),
    *("absent", "tidied", "touch", "copy", "rename"),
)


def title(chunk):
    return f"{chunk['state']}.{chunk['fun']}[{chunk['__id__']}]"


def fault(chunk, message, word=None):
    report.faults.append({"message": f"{title(chunk)}: {message}", **report.at_state(chunk, word)})


def check_call(state, chunk, chunks):
    """Returns whether Salt would call the function."""
    name, functions = f"{chunk['state']}.{chunk['fun']}", state.states
    candidates = functions.candidates(name)
    if not _check_libraries(state, chunk, candidates):
        return False
    if not candidates and (
        why := functions.unloadable(chunk["state"]) or _may_come(functions, chunk, chunks)
    ):
        report.warn(f"{name} is not checked: {why}", report.at_state(chunk))
        return True
    complaints = []
    for function in candidates or [None]:
        # Salt looks the function up by itself.
        state.states = _Only(functions, name, function) if function else functions
        try:
            complaints.append(_complaint(state, chunk, name, function))
        finally:
            state.states = functions
        if not complaints[-1]:
            _check_path(state, chunk)
            return True
    word = re.match(r"'(\w+)'", complaints[0])
    fault(chunk, complaints[0], word[1] if word else None if candidates else name)
    return False


def _check_libraries(state, chunk, candidates):
    """A real minion may get a library in its run, which then is the judge. A listed node has no run."""
    for note in report.logged if REQUEST["step"] == "listed" else ():
        if note["level"] != "detail" or "module" not in note:
            continue
        path = Path(note["module"])
        path = path.parent if path.name == "__init__.py" else path
        if path.parent.name == "states":
            used = [] if candidates else [f"{chunk['state']}.{chunk['fun']}"]
        else:
            used = run_time.called(chunk) if path.parent.name == "modules" else []
        for name in used:
            if name.partition(".")[0] in offers.names(path) and (
                path.parent.name == "states" or name not in state.functions
            ):
                fault(chunk, f"it needs _{path.parent.name}/{path.name}, and {note['message']}", name)
                return False
    return True


def _check_path(state, chunk):
    name = chunk["name"]
    if chunk["state"] != "file" or chunk["fun"] not in _ABSOLUTE or not isinstance(name, str):
        return
    # With `create: False`, Salt is content that there is no such file.
    if not chunk.get("create", True) or any(map(report.is_users, state.states.paths("file"))):
        return
    on_windows = state.opts["grains"].get("kernel") == "Windows"
    if not (name.startswith(("/", "~", "__slot__:")) or (on_windows and re.match(r"\\|.:", name))):
        fault(chunk, f"'{name}' is not an absolute path", name)


def _complaint(state, chunk, name, function):
    # Salt moves requisites about as it verifies.
    low = {key: list(value) if isinstance(value, list) else value for key, value in chunk.items()}
    if errors := state.verify_data(low):
        return re.sub(r" in SLS '[^']*'", "", "; ".join(errors)).replace("; Reason:", ":")
    try:
        internal = salt.state.STATE_INTERNAL_KEYWORDS
        salt.utils.args.format_call(function, low, initial_ret={"full": name}, expected_extra_kws=internal)
    except salt.exceptions.SaltInvocationError as failure:
        return str(failure)
    return None


class _Only:
    def __init__(self, functions, name, function):
        self._functions, self._name, self._function = functions, name, function

    def __contains__(self, name):
        return name in self._functions

    def __getitem__(self, name):
        return self._function if name == self._name else self._functions[name]


def _may_come(functions, chunk, chunks):
    """A state may install an extension of Salt, or write a module."""
    if functions.paths(chunk["state"], anywhere=True):
        return None
    for other in chunks:
        names = " ".join(map(str, [other["name"], *listed(other.get("pkgs"))]))
        if other is not chunk and re.search(
            rf"\bsalt-?ext\b|/_?states/{re.escape(chunk['state'])}\.py", names
        ):
            return f"Salt has no such module, unless {title(other)} brings it"
    return None


def check_requisites(state, chunks):
    """A run in which each state only claims a change. Salt 3008 has found most as it compiled."""
    chunks = copy.deepcopy(chunks)
    by_tag = {salt.state._gen_tag(chunk): chunk for chunk in chunks}

    def call(low, *args, **kwargs):
        if low["fun"] == "mod_watch" and f"{low['state']}.mod_watch" not in state.states:
            written = dict(low, fun=low["sfun"], __id__=low["__id__"].removeprefix("listener_"))
            if state.states.candidates(f"{low['state']}.{low['sfun']}"):
                fault(written, f"it cannot listen, as '{low['state']}' has no mod_watch", "listen")
        low["__prereq__"] = False
        return {"name": low["name"], "result": True, "changes": {"made": True}, "comment": ""}

    state.call = call
    state.event = state._mod_init = state.check_failhard = lambda *args, **kwargs: None
    state._mod_aggregate = lambda low, *args: low
    if hasattr(state, "dependency_dag"):
        state.call_chunks = lambda lows, **kwargs: {salt.state._gen_tag(low): call(low) for low in lows}
    run = state.call_listen(chunks, state.call_chunks(chunks))
    for tag, result in run.items():
        said = " ".join(str(result.get("comment")).split())
        if result.get("result") is False and said.startswith(_BAD_REQUISITE):
            word = said.removesuffix(" does not exist").rpartition(": ")[2]
            listening = (c for c in chunks if word in str([c.get("listen"), c.get("listen_in")]))
            if chunk := by_tag.get(tag) or next(listening, None):
                fault(chunk, said.replace(_BAD_REQUISITE[1], "its requisites form a cycle"), word)
            else:
                report.faults.append({"message": said})
