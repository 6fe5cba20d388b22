"""Turns what Salt logs into notes on the user's code. Masters and minions both use it.

A note has a `level`, a `message`, and as much as is known of its place. An "error" is a fault that Salt goes
on after. A "detail" only helps to place a failure that Salt reports itself. A "secret" is a text
that the master decrypted.

The source of a record decides, and not its words. Salt logs each command that fails as an error, though a
template or an `unless` may well expect that, and there the code or the state's result is the judge.
"""

import logging
import os
import sys
import traceback

import salt
import yaml

SALT = os.path.dirname(salt.__file__) + "/"
_PLUMBING = (os.path.dirname(logging.__file__), f"{SALT}_logging/", os.path.dirname(__file__))
# The parts of Salt that find out what a minion gets.
_COMPILER = (
    *("state.py", "template.py", "pillar/", "tops/", "matchers/", "renderers/", "daemons/masterapi.py"),
    *("utils/extmods.py", "utils/requisite.py", "modules/mine.py"),
)
_OWN_COMPILER = ("grains/", "pillar/", "tops/", "matchers/")
_WARNS = ("states/", "utils/templates.py", "utils/jinja.py", "modules/logmod.py")
# What a result or the pillar's `_errors` says too.
_REPEATS = ("Pillar render error: ", "Recursive requisite found", "retcode: ")
# Salt logs these as errors, though nothing is lost.
_HARMLESS = ("Template is nothing but whitespace", "The '%s' saltenv has no top file")


class Handler(logging.Handler):
    """Calls `keep` with each note. `extmods` is the folder of the user's modules."""

    def __init__(self, extmods, keep):
        super().__init__(logging.WARNING)
        self._own, self._keep = f"{extmods}/", keep

    def emit(self, record):
        failure = sys.exc_info()[1]
        try:
            self._note(record, failure)
        except Exception:
            # As in a Salt whose insides differ. It must not fail for that, and no error may go unseen.
            level = "error" if record.levelno >= logging.ERROR else "warning"
            self._keep({"level": level, "message": f"{record.msg} {record.args or ''}"})

    def _note(self, record, failure):
        stack = [step for step in current_stack() if not path_of(step[0]).startswith(_PLUMBING)]
        if not stack or str(record.msg).startswith(_REPEATS):
            return
        if record.name == "py.warnings":
            path, _, rest = record.getMessage().partition(":")
            line, _, message = rest.partition(": ")
            if path.startswith(self._own) and line.isdigit():
                self._keep(
                    {"level": "warning", "message": message.split("\n")[0], "file": path, "line": int(line)}
                )
            return
        if failure and failure.__traceback__.tb_frame is not stack[0][0]:
            failure = None
        where = place(stack, self._own, failure)
        if level := self._level(record, [frame for frame, _ in stack], where):
            self._keep({"level": level, "message": _message(record, stack[0][0], failure), **where})

    def _level(self, record, frames, where):
        origin, is_error = path_of(frames[0]), record.levelno >= logging.ERROR
        as_logged = "error" if is_error else "warning"
        if origin.startswith(self._own):
            if origin.removeprefix(self._own).startswith(_OWN_COMPILER):
                return as_logged
            return None if is_error and "state" in where else "warning"
        part, function = origin.removeprefix(SALT), frames[0].f_code.co_name
        if part.startswith("loader/"):
            return as_logged if self._is_about_users_module(record, frames, where) else None
        if function == "format_log":
            return None
        if is_error and (
            part == "utils/templates.py" or (part, function) == ("pillar/__init__.py", "get_tops")
        ):
            return "detail"
        if part.startswith(_COMPILER):
            return "warning" if str(record.msg).startswith(_HARMLESS) else as_logged
        if part == "modules/cmdmod.py":
            callers = (path_of(frame).removeprefix(SALT) for frame in frames)
            caller = next(path for path in callers if not path.startswith((part, "loader/")))
            return "error" if is_error and caller.startswith(("pillar/", "tops/")) else None
        if part.startswith(_WARNS) and (not is_error or part == "modules/logmod.py"):
            return "warning"
        if is_error:
            return (
                "warning"
                if part.startswith("modules/") and "file" in where and "state" not in where
                else None
            )
        return (
            "warning"
            if ("file" in where or "state" in where) and "deprecat" in str(record.msg).lower()
            else None
        )

    def _is_about_users_module(self, record, frames, where):
        if loading := find_frame(frames, "_load_module"):
            return not loading.f_locals["fpath"].startswith(SALT)
        if frames[0].f_code.co_name == "grains":
            return where.get("file", "").startswith(self._own)
        return record.levelno >= logging.ERROR


def _message(record, frame, failure):
    function, known = frame.f_code.co_name, frame.f_locals
    if failure is None:
        prefix = "an external pillar or top failed: " if str(record.msg).startswith("Command ") else ""
        return prefix + record.getMessage()
    if function == "_load_module":
        return not_loaded(failure)
    if function == "grains" and "key" in known:
        return f"the grain function {known['key']} failed: {_brief(failure)}"
    if function == "ext_pillar" and path_of(frame) == f"{SALT}pillar/__init__.py":
        # In the words of the pillar's `_errors`.
        return known["errors"][-1]
    if function in ("get_tops", "render_tmpl"):
        return str(failure)
    message = record.getMessage()
    return message if str(getattr(failure, "error", failure)) in message else f"{message}: {_brief(failure)}"


def not_loaded(failure):
    return f"Salt cannot load this module: {_brief(failure)}"


def _brief(failure):
    return f"{type(failure).__name__}: {failure.msg if isinstance(failure, SyntaxError) else failure}"


def current_stack():
    """Each frame with its line, the innermost first."""
    return list(traceback.walk_stack(sys._getframe(1)))


def path_of(frame):
    return frame.f_code.co_filename


def find_frame(frames, *functions):
    """The innermost call of one of Salt's own functions."""
    return next((f for f in frames if f.f_code.co_name in functions and path_of(f).startswith(SALT)), None)


def place(stack, own, failure=None):
    """The `file` and `line` that Salt is at, its `state`, the `target` of a top file, or a `setting`."""
    causes = []
    while failure and failure not in causes:
        causes.append(failure)
        stack = [*reversed(list(traceback.walk_tb(failure.__traceback__))), *stack]
        failure = failure.__cause__ or failure.__context__
    frames = [frame for frame, _ in stack]
    where = _file(stack, own)
    for cause in causes:
        if isinstance(cause, SyntaxError) and str(cause.filename).startswith(own):
            where = {"file": cause.filename, "line": cause.lineno}
        elif isinstance(cause, yaml.MarkedYAMLError) and cause.problem_mark and not where.get("line"):
            where.update(_rendered(frames, cause.problem_mark.line))
    calls = (f for f in reversed(frames) if f.f_code.co_name == "call" and path_of(f) == f"{SALT}state.py")
    if call := next(calls, None):
        low = call.f_locals["low"]
        where["state"] = {"tag": tag_of(low), "sls": low.get("__sls__")}
    if matching := find_frame(frames, "confirm_top"):
        tree = "pillar" if find_frame(frames, "compile_pillar") else "states"
        where["target"] = {"tree": tree, "text": str(matching.f_locals["match"])}
    if pillar := find_frame(frames, "_external_pillar_data"):
        where["setting"] = ["ext_pillar", pillar.f_locals["key"]]
    elif (tops := find_frame(frames, "_master_tops", "_local_master_tops")) and "fun" in tops.f_locals:
        where["setting"] = ["master_tops", tops.f_locals["fun"]]
    return where


def tag_of(low):
    return "_|-".join(str(low.get(key)) for key in ("state", "__id__", "name", "fun"))


def _file(stack, own):
    line = 0
    for frame, number in stack:
        path, function = path_of(frame), frame.f_code.co_name
        template = frame.f_globals.get("__jinja_template__")
        if path.startswith(own):
            return {"file": path, "line": number}
        if template or "__jinja_exception__" in frame.f_globals:
            number = template.get_corresponding_lineno(number) if template else number
            # Jinja knows the name of a file that is imported, and not that of the first.
            if os.path.isabs(path) and not line:
                return {"file": path, "line": number}
            line = line or number
        elif path.startswith(SALT) and function == "_load_module":
            return {"file": frame.f_locals["fpath"], "line": 0}
        elif path.startswith(SALT) and function in ("render_tmpl", "compile_template"):
            for name in ("tmplsrc", "tmplpath", "template"):
                source = frame.f_locals.get(name)
                if isinstance(source, str) and os.path.isabs(source) and os.path.isfile(source):
                    return {"file": source, "line": line}
            line = 0
    return {}


def _rendered(frames, index):
    """YAML counts the lines that Jinja made, and Salt 3008 does not even give the number."""
    texts = (frame.f_locals.get("yaml_data") for frame in frames if path_of(frame).startswith(SALT))
    lines = next((text for text in texts if isinstance(text, str)), "").split("\n")
    return {"rendered": [index + 1, lines[index]]} if index < len(lines) and lines[index].strip() else {}
