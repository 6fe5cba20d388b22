"""For compile.py: what the files of a state will hold."""

import copy
import hashlib
import posixpath
from pathlib import Path

import salt.exceptions
import salt.utils.data
import salt.utils.stringutils
import salt.utils.templates
import salt.utils.url

LARGEST_TEXT = 1 << 20
# A state's other arguments reach its template as variables.
RESERVED = (
    *("context", "defaults", "template", "saltenv", "salt", "pillar", "grains", "opts"),
    *("state", "fun", "order"),
)


def contents(data):
    data = data.encode() if isinstance(data, str) else data
    kind = "binary" if b"\0" in data else "large" if len(data) > LARGEST_TEXT else None
    try:
        if not kind:
            return {"dnsb:text": data.decode()}
    except UnicodeDecodeError:
        kind = "binary"
    return {"dnsb:opaque": [kind, len(data), hashlib.sha256(data).hexdigest()]}


class Broken(Exception):
    pass


class Files:
    """Adds to a state's arguments what its files will hold. Only salt:// sources are read."""

    def __init__(self, state, pillar):
        self.opts = state.state.opts
        self.salt = state.state.functions
        self.client = state.client
        self.pillar = pillar
        self.faults = []

    def filled(self, name, chunk, found):
        function = f"{chunk['state']}.{chunk['fun']}"
        try:
            if function == "file.recurse":
                self.recurse(chunk, found)
            elif function == "file.managed":
                self.managed(chunk, found)
            else:
                self.other(chunk, found)
        except Broken as failure:
            self.faults.append(f"{name}: {failure}")
        return found

    def managed(self, chunk, found):
        if chunk.get("source"):
            return self.first_source(chunk, found)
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
                text = self.render(text, chunk, from_str=True)
        found["contents"] = contents(text)
        return None

    def first_source(self, chunk, found):
        sources = [next(iter(one)) if isinstance(one, dict) else one for one in listed(chunk["source"])]
        for source in sources:
            if not is_served(source):
                return None
            if self.cached(source, chunk):
                return self.add(found, "contents", source, chunk)
        raise Broken(f"no such source: {', '.join(sources)}")

    def recurse(self, chunk, found):
        sources = list(filter(is_served, listed(chunk.get("source"))))
        any_found = False
        for source in sources:
            folder, environment = salt.utils.url.parse(source)
            environment = environment or self.environment(chunk)
            paths = self.client.file_list(environment, folder.rstrip("/") + "/")
            for path in sorted(paths):
                inner = posixpath.relpath(path, folder)
                wanted = salt.utils.stringutils.check_include_exclude(
                    inner, chunk.get("include_pat"), chunk.get("exclude_pat")
                )
                shallow = chunk.get("maxdepth") is None or inner.count("/") <= chunk["maxdepth"]
                if wanted and shallow and not inner.startswith("../") and f"contents of {inner}" not in found:
                    one = dict(chunk, name=posixpath.join(chunk["name"], inner), mode=chunk.get("file_mode"))
                    self.add(found, f"contents of {inner}", salt.utils.url.create(path, environment), one)
            any_found = any_found or paths or folder.rstrip("/") in self.client.dir_list(environment)
            if any_found and not chunk.get("merge"):
                return
        if sources and not any_found:
            raise Broken(f"no such source: {', '.join(sources)}")

    def other(self, chunk, found):
        for key, value in list(found.items()):
            if str(key).endswith("_pillar") and isinstance(value, str):
                found[key.removesuffix("_pillar")] = self.look_up(self.pillar, value, chunk)
        for source in dict.fromkeys(served({**found, "name": chunk["name"]})):
            if self.cached(source, chunk):
                self.add(found, f"contents of {source}", source, chunk)
            elif source == chunk.get("source"):
                raise Broken(f"no such source: {source}")

    def add(self, found, key, source, chunk):
        path = self.cached(source, chunk)
        # A template that does not render is compared as it is written.
        found[key] = contents(Path(path).read_bytes())
        if chunk.get("template") and "dnsb:text" in found[key]:
            own = {name: chunk.get(name) for name in ("name", "user", "group", "mode", "attrs")}
            extra = {name: value for name, value in chunk.items() if name not in RESERVED}
            found[key] = contents(self.render(path, chunk, **{**extra, **own, "source": source}))

    def render(self, template, chunk, /, **more):
        engine = salt.utils.templates.TEMPLATE_REGISTRY.get(chunk["template"])
        if engine is None:
            raise Broken(f"Salt has no template engine '{chunk['template']}'")
        context = copy.deepcopy(chunk.get("defaults") or {})
        context.update(chunk.get("context") or {})
        known = {
            "salt": self.salt,
            "pillar": self.opts["pillar"],
            "grains": self.opts["grains"],
            "opts": self.opts,
        }
        try:
            result = engine(
                template, to_str=True, context=context, saltenv=self.environment(chunk), **known, **more
            )
        except salt.exceptions.SaltRenderError as failure:
            result = {"result": False, "data": failure}
        if not result["result"]:
            raise Broken(f"{more.get('source', 'contents')} does not render: {summary(result['data'])}")
        return result["data"]

    def cached(self, source, chunk):
        return self.client.cache_file(source, self.environment(chunk))

    def environment(self, chunk):
        return chunk.get("saltenv") or chunk.get("__env__") or "base"

    def look_up(self, data, path, chunk):
        delimiter = chunk.get("contents_delimiter", ":")
        value = salt.utils.data.traverse_dict_and_list(data, path, Broken, delimiter=delimiter)
        if value is Broken:
            raise Broken(f"no such pillar or grain: {path}")
        return value


def summary(message):
    """Without the line and its surroundings, which may move while the fault stays the same."""
    lines = str(message).strip().splitlines() or [""]
    return lines[-1] if lines[0].startswith("Traceback") else lines[0].partition("; line ")[0]


def listed(value):
    return value if isinstance(value, list) else [value]


def is_served(value):
    return isinstance(value, str) and value.startswith("salt://")


def served(value):
    if is_served(value):
        yield value
    elif isinstance(value, (dict, list)):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from served(inner)
