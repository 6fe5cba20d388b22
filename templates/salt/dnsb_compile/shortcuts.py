"""Where a compile spends its time, and how it is spared that. None of this changes a result."""

import fnmatch
import functools
import hashlib
import importlib
import importlib.machinery
import marshal
import sys

import jinja2
import salt.fileclient
import salt.fileserver
import salt.loader
import salt.loader.lazy
import salt.utils.yamlloader
from dnsb_call.notes import SALT

from . import offers, report
from .memo import Unrepeatable, in_parent, parents_task, remembered
from .work import REQUEST, WORK, wrap

_JINJA_SETTINGS = (
    *("block_start_string", "block_end_string", "variable_start_string", "variable_end_string"),
    *("comment_start_string", "comment_end_string", "line_statement_prefix", "line_comment_prefix"),
    *("trim_blocks", "lstrip_blocks", "newline_sequence", "keep_trailing_newline", "autoescape", "optimized"),
)
_LISTS = ("_file_list", "_dir_list", "_file_list_emptydirs", "_symlink_list", "_file_envs", "_file_find")
_MOST_PATTERNS = 10_000
# By path. Unlike the other results, code cannot be changed, and so needs no copy.
_code = {}
_patterns = set()


def _digest(*parts):
    return hashlib.blake2b(repr(parts).encode(errors="backslashreplace"), digest_size=16).digest()


def install():
    if REQUEST["cold"]:
        return
    wrap(jinja2.Environment, "compile", _jinja_code)
    wrap(importlib.machinery.SourceFileLoader, "get_code", _python_code)
    wrap(salt.utils.yamlloader, "load", _yaml)
    wrap(salt.loader.lazy.LazyLoader, "_refresh_file_mapping", _file_mapping)
    wrap(salt.loader.lazy.LazyLoader, "_iter_files", _candidates)
    wrap(salt.loader.lazy.LazyLoader, "__getitem__", _function)
    wrap(salt.loader, "_module_dirs", _module_dirs)
    wrap(salt.fileserver.FSChan, "send", _listing)
    wrap(salt.fileclient.PillarClient, "file_list", _pillar_files)
    fnmatch.fnmatchcase = _glob_matches
    # Salt's loader calls this after each module, and Python would then list each folder of its path again.
    importlib.invalidate_caches = lambda: None
    if settings := sys.modules.get("salt.utils.optsdict"):
        # Salt 3008 counts all the settings for each module that it loads, only to see that there are some.
        settings.OptsDict.__bool__ = lambda opts: "id" in opts or len(opts) > 0


def _jinja_code(compile_, environment, source, name=None, filename=None, raw=False, defer_init=False):
    if raw or defer_init or not isinstance(source, str):
        return compile_(environment, source, name, filename, raw, defer_init)

    def make():
        said = len(report.logged)
        code = compile_(environment, source, name, filename)
        # Jinja calls a filter on a constant as it compiles. What the tree's own gives may be the node's.
        own = (
            word
            for word, function in (*environment.filters.items(), *environment.tests.items())
            if report.is_users(getattr(getattr(function, "__code__", None), "co_filename", ""))
        )
        if len(report.logged) > said or any(word in source for word in own):
            raise Unrepeatable(code)
        return code

    settings = [getattr(environment, setting) for setting in _JINJA_SETTINGS]
    kind = (environment.undefined.__name__, environment.sandboxed, len(environment.filters))
    return remembered(_digest("jinja", source, name, filename, settings, kind), make, marshal)


def _python_code(get_code, loader, name):
    """Of the modules that Salt's loader runs anew for each node."""
    if not name.startswith("salt.loaded") or not loader.path.startswith((SALT, f"{WORK}/cache/synced-")):
        return get_code(loader, name)
    if loader.path in _code:
        return _code[loader.path]
    in_parent(_read_code, loader.path)
    return _code.setdefault(loader.path, get_code(loader, name))


@parents_task
def _read_code(path):
    if path not in _code:
        try:
            _code[path] = importlib.machinery.SourceFileLoader("module", path).get_code("module")
        except (SyntaxError, ValueError, OSError):
            return


def _yaml(load, text, Loader=salt.utils.yamlloader.SaltYamlSafeLoader):
    # The renderer makes a new function each time, which gives the loader that its options ask for.
    options = [cell.cell_contents for cell in getattr(Loader, "__closure__", None) or ()]
    if not isinstance(text, str) or not all(isinstance(option, str) for option in options):
        return load(text, Loader)
    key = _digest("yaml", text, Loader.__module__, Loader.__qualname__, options)
    return remembered(key, lambda: load(text, Loader), at_once=False)


def _file_mapping(refresh, loader):
    def make():
        said = len(report.logged)
        refresh(loader)
        state = loader.file_mapping, loader.suffix_map, loader.suffix_order
        if len(report.logged) > said:
            raise Unrepeatable(state)
        return state

    key = "modules", *loader.module_dirs, *sorted(loader.disabled), *loader.static_modules
    loader.file_mapping, loader.suffix_map, loader.suffix_order = remembered(key, make)


def _candidates(iter_files, loader, name):
    """For a name that it lacks, Salt would run each of its hundreds of modules to see if that takes it."""
    for stem in iter_files(loader, name):
        path = loader.file_mapping[stem][0]
        is_known = stem != name and loader.tag in ("module", "states") and path.startswith(SALT)
        if not is_known or stem in offers.by_name(path.rpartition("/")[0]).get(name, ()):
            yield stem


def _module_dirs(module_dirs, opts, kind, tag=None, *args, **kwargs):
    settings = ("extension_modules", "module_dirs", "resource_type", kwargs.get("ext_type_dirs"))
    given = [opts.get(setting) for setting in (*settings, f"{tag or kind}_dirs") if setting]
    key = "folders", repr([kind, tag, args, kwargs, given])
    return remembered(key, lambda: module_dirs(opts, kind, tag, *args, **kwargs))


def _listing(send, channel, load, *args, **kwargs):
    if load.get("cmd") not in _LISTS:
        return send(channel, load, *args, **kwargs)
    key = "served", repr([load, channel.opts["file_roots"]])
    return remembered(key, lambda: send(channel, load, *args, **kwargs))


def _pillar_files(file_list, client, saltenv="base", prefix=""):
    key = "pillar", repr([saltenv, prefix, client.opts["pillar_roots"]])
    return remembered(key, lambda: file_list(client, saltenv, prefix))


def _glob_matches(name, pattern, fnmatchcase=fnmatch.fnmatchcase):
    """Each target of the top file would be compiled to a regular expression, for each node."""
    if type(name) is str and type(pattern) is str and pattern not in _patterns:
        if "*" not in pattern and "?" not in pattern and "[" not in pattern:
            return name == pattern
        in_parent(_compile_glob, pattern)
    return fnmatchcase(name, pattern)


@parents_task
def _compile_glob(pattern):
    if len(_patterns) < _MOST_PATTERNS:
        _patterns.add(pattern)
        fnmatch.filter([], pattern)


def _function(get, loader, name):
    """Salt wraps a function anew for each call, and passes it the setting `test`, which no matcher reads."""
    if loader.tag != "matchers":
        return get(loader, name)
    known = loader.__dict__.setdefault("_dnsb_functions", {})
    if name not in known:
        known[name] = functools.partial(loader.run, get(loader, name).func)
    return known[name]
