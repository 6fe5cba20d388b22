"""What the files of a state will hold."""

import copy
import functools
import inspect
import posixpath
import re
import stat
from pathlib import Path

import salt.exceptions
import salt.state
import salt.utils.data
import salt.utils.stringutils
import salt.utils.templates
import salt.utils.url

from . import container, judge, report
from .work import REQUEST, contents, listed

# A state's other arguments reach its template as variables.
_RESERVED = ("context", "defaults", "template", "saltenv", "salt", "pillar", "grains", "opts")
# A salt:// address under any other key may be only a value, as in a template's context.
_SOURCES = ("source", "sources", "source_hash", "key_url", "requirements")
_NAME_IS_SOURCE = ("cmd.script", "cmd.wait_script", "cron.file")
# These give a template only its `context` and `defaults`.
_BARE = ("file.append", "file.prepend", "file.blockreplace")


class Broken(Exception):
    def __init__(self, message, word=None, where=None):
        super().__init__(message)
        self.word, self.where = word, where


class Files:
    """Adds to a state's arguments what its files will hold. Only salt:// sources are read."""

    def __init__(self, highstate, pillar, chunks):
        self.state = highstate.state
        self.opts = self.state.opts
        self.client = highstate.client
        self.pillar = pillar
        self.chunks = chunks
        # Whether a run will render a template that this could not.
        self.unknown = False

    def filled(self, chunk, found):
        function = f"{chunk['state']}.{chunk['fun']}"
        if "template" not in chunk and (parameter := self.parameters(chunk).get("template")):
            chunk = dict(chunk, template="jinja" if parameter.default == "jinja" else None)
        try:
            if function == "file.recurse":
                self.recurse(chunk, found)
            elif function == "file.managed":
                self.managed(chunk, found)
            else:
                self.other(function, chunk, found)
        except Broken as failure:
            self.fail(chunk, failure)
        return found

    def fail(self, chunk, failure):
        where = report.at_state(chunk, failure.word) | (failure.where or {})
        setter = next((other for other in self.chunks if _may_supply(other, chunk, str(failure))), None)
        if setter:
            self.unknown = True
            report.warn(f"{judge.title(chunk)}: {failure}, unless {judge.title(setter)} has run", where)
        else:
            # A template may serve many states, and its fault is the same for each.
            start = "" if failure.where else f"{judge.title(chunk)}: "
            report.faults.append({"message": f"{start}{failure}", **where})

    def parameters(self, chunk):
        functions = self.state.states.candidates(f"{chunk['state']}.{chunk['fun']}")
        return _parameters(functions[0]) if functions else {}

    def managed(self, chunk, found):
        accumulated = {}
        for other in self.chunks:
            if other["fun"] == "accumulated" and other.get("filename") == chunk["name"]:
                lines = accumulated.setdefault(other["name"], [])
                lines += [line for line in listed(other.get("text")) if line not in lines]
        if accumulated:
            chunk = dict(chunk, context={**_mapping(chunk, "context"), "accumulator": accumulated})
        if chunk.get("source"):
            if is_served(chunk.get("source_hash")):
                self.needed(found, chunk["source_hash"], dict(chunk, template=None))
            return self.first_source(chunk, found, "contents")
        text = chunk.get("contents")
        for key, data in (("contents_pillar", self.pillar), ("contents_grains", self.opts["grains"])):
            if chunk.get(key):
                values = [self.look_up(data, path, chunk) for path in listed(chunk[key])]
                text = values if isinstance(chunk[key], list) else values[0]
        if text is None:
            return None
        if not isinstance(text, bytes):
            text = "\n".join(str(line).rstrip("\n") for line in text) if isinstance(text, list) else str(text)
            if chunk.get("contents_newline", True) and text and not text.endswith("\n"):
                text += "\n"
            found["contents"] = contents(text)
            if chunk.get("template"):
                text = self.render(text, chunk, "contents", from_str=True)
        found["contents"] = contents(text)
        return None

    def first_source(self, chunk, found, key=None):
        sources = [next(iter(one), "") if isinstance(one, dict) else one for one in listed(chunk["source"])]
        for number, source in enumerate(sources):
            if not is_served(source):
                # Only a run can tell whether it is there, or whether a later one is used.
                self.unknown = self.unknown or bool(chunk.get("template"))
                for later in filter(is_served, sources[number:]):
                    if self.cached(later, chunk):
                        self.add(found, f"contents of {later}", later, chunk)
                return None
            if self.cached(source, chunk):
                return self.add(found, key or f"contents of {source}", source, chunk)
            if not key and self.is_folder(source, chunk):
                return None
        raise Broken(f"no such source: {', '.join(sources)}", "source")

    def recurse(self, chunk, found):
        sources = list(filter(is_served, listed(chunk.get("source"))))
        any_found = False
        for source in sources:
            folder, environment = salt.utils.url.parse(source)
            environment, prefix = environment or self.environment(chunk), folder.rstrip("/") + "/"
            paths = self.client.file_list(environment, prefix)
            links = self.client.symlink_list(environment, prefix) if chunk.get("keep_symlinks") else {}
            for path in sorted(paths):
                inner = posixpath.relpath(path, folder)
                if _is_wanted(inner, chunk) and f"contents of {inner}" not in found:
                    one = dict(chunk, name=posixpath.join(chunk["name"], inner), mode=chunk.get("file_mode"))
                    try:
                        self.add(found, f"contents of {inner}", salt.utils.url.create(path, environment), one)
                    except Broken as failure:
                        self.fail(chunk, failure)
            found.update({f"link {posixpath.relpath(path, folder)}": to for path, to in links.items()})
            if chunk.get("include_empty"):
                empty = self.client.file_list_emptydirs(environment, prefix)
                found["empty folders"] = sorted(posixpath.relpath(path, folder) for path in empty)
            any_found = any_found or paths or self.is_folder(source, chunk)
            if any_found and not chunk.get("merge"):
                return
        if sources and not any_found:
            raise Broken(f"no such source: {', '.join(sources)}", "source")

    def other(self, function, chunk, found):
        for key, value in list(found.items()):
            if str(key).endswith("_pillar") and isinstance(value, str):
                value = salt.utils.data.traverse_dict_and_list(self.pillar, value, None)
                found[key.removesuffix("_pillar")] = value
        if function.startswith("cmd.") and function not in _NAME_IS_SOURCE and chunk.get("template"):
            for key in ("name", "cwd"):
                if isinstance(chunk.get(key), str):
                    rendered = self.render(chunk[key], chunk, key, from_str=True)
                    found.update({f"rendered {key}": rendered} if rendered != chunk[key] else {})
        if function in _NAME_IS_SOURCE and not chunk.get("source"):
            chunk = dict(
                chunk, source=chunk["name"].partition(" ")[0] if "cmd" in function else chunk["name"]
            )
        # A module of the tree, or a function that `module.run` calls, may mean anything by its arguments.
        paths = self.state.states.paths(chunk["state"])
        is_known = chunk["state"] != "module" and paths and not any(map(report.is_users, paths))
        as_written = dict(chunk, template=None)
        for key, value in {**found, "name": chunk["name"], "source": chunk.get("source")}.items():
            if is_known and key == "source" and value:
                self.first_source(chunk, found)
            elif is_known and key in _SOURCES:
                for source in served(value):
                    self.needed(found, source, chunk if key == "sources" else as_written)
                if key == "sources" and chunk.get("template") and not all(map(is_served, listed(value))):
                    self.unknown = True
            else:
                for source in served(value):
                    if f"contents of {source}" not in found and self.cached(source, chunk):
                        self.add(found, f"contents of {source}", source, as_written)

    def needed(self, found, source, chunk):
        if self.cached(source, chunk):
            self.add(found, f"contents of {source}", source, chunk)
        elif not self.is_folder(source, chunk):
            raise Broken(f"no such source: {source}", source)

    def add(self, found, key, source, chunk):
        if not (path := self.cached(source, chunk)):
            raise Broken(f"no such source: {source}", "source")
        if not (REQUEST["in_full"] or chunk.get("template")):
            return
        if str(chunk.get("mode")).lower() == "keep":
            status = self.client.hash_and_stat_file(source, self.environment(chunk))[1]
            found[key.replace("contents", "kept mode", 1)] = status and f"{stat.S_IMODE(status[0]):04o}"
        # A template that does not render is compared as it is written.
        found[key] = contents(Path(path).read_bytes())
        if chunk.get("template") and found[key].get("dnsb:opaque", [""])[0] != "binary":
            found[key] = contents(self.render(path, chunk, source, **self.variables(chunk, source)))

    def variables(self, chunk, source):
        function = f"{chunk['state']}.{chunk['fun']}"
        if function in _BARE:
            return {}
        taken = (*_RESERVED, *self.parameters(chunk), *salt.state.STATE_INTERNAL_KEYWORDS)
        extra = {name: value for name, value in chunk.items() if isinstance(name, str) and name not in taken}
        own = {name: chunk.get(name) for name in ("name", "user", "group", "mode", "attrs")}
        return {**extra, **own, "source": source}

    def render(self, template, chunk, what, /, **more):
        engine = salt.utils.templates.TEMPLATE_REGISTRY.get(str(chunk["template"]))
        if engine is None:
            raise Broken(f"Salt has no template engine '{chunk['template']}'", "template")
        context = copy.deepcopy({**_mapping(chunk, "defaults"), **_mapping(chunk, "context")})
        known = {key: self.opts[key] for key in ("pillar", "grains")}
        known.update(salt=self.state.functions, opts=self.opts, saltenv=self.environment(chunk))
        asked, where = len(report.asked), None
        try:
            # As a function of the loader, in which Salt finds its file client.
            result = self.state.functions.run(engine, template, to_str=True, context=context, **known, **more)
        except salt.exceptions.SaltRenderError as failure:
            result, where = {"result": False, "data": failure}, report.here(failure)
        if result["result"]:
            return result["data"]
        if "from_str" not in more:
            where = where or report.in_traceback(str(result["data"])) or {"file": template}
        elif where and where.get("file") is None:
            where = None
        said = "; ".join(filter(None, [summary(result["data"]), container.because(asked)]))
        raise Broken(f"{what} does not render: {said}", what, where)

    def cached(self, source, chunk):
        return self.client.cache_file(source, self.environment(chunk))

    def is_folder(self, source, chunk):
        folder, environment = salt.utils.url.parse(source)
        return folder.rstrip("/") in self.client.dir_list(environment or self.environment(chunk))

    def environment(self, chunk):
        return chunk.get("saltenv") or chunk.get("__env__") or "base"

    def look_up(self, data, path, chunk):
        delimiter = chunk.get("contents_delimiter", ":")
        value = salt.utils.data.traverse_dict_and_list(data, path, Broken, delimiter=delimiter)
        if value is Broken:
            raise Broken(f"no such pillar or grain: '{path}'", str(path))
        return value


@functools.cache
def _parameters(function):
    return inspect.signature(function).parameters


def _mapping(chunk, key):
    if not isinstance(value := chunk.get(key) or {}, dict):
        raise Broken(f"'{key}' must be a mapping", key)
    return value


def _may_supply(other, chunk, message):
    """Whether another state sets a grain that this one lacks."""
    grain = re.escape(str(other["name"]).partition(":")[0])
    return other is not chunk and other["state"] == "grains" and re.search(rf"'{grain}[':]", message)


def _is_wanted(inner, chunk):
    patterns = chunk.get("include_pat"), chunk.get("exclude_pat")
    shallow = chunk.get("maxdepth") is None or inner.count("/") <= int(chunk["maxdepth"])
    matches = salt.utils.stringutils.check_include_exclude(inner, *patterns)
    return matches and shallow and not inner.startswith("../")


def summary(message):
    """Without the line and its surroundings, which may move while the fault stays the same."""
    lines = str(message).strip().splitlines() or [""]
    return lines[-1] if lines[0].startswith("Traceback") else lines[0].partition("; line ")[0]


def is_served(value):
    return isinstance(value, str) and value.startswith("salt://")


def served(value):
    if is_served(value):
        yield value
    elif isinstance(value, (dict, list)):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from served(inner)
