"""Notes where a listed node's code asks the container that compiles it, which is not that node."""

import os
import platform
import re
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import jinja2
import salt.loader.lazy
import salt.utils.network
from dnsb_call.notes import SALT
from salt.utils.decorators.jinja import JinjaFilter

from . import addresses, offers, report
from .work import CACHE, WORK, wrap

# These answer from the grains, the pillar, the settings, the tree or their arguments.
_PURE = re.compile(
    r"(pillar|config|defaults|slsutil|match|log|test|salt_version|random|jinja|yaml|out|netaddress|nacl)\.\w+"
    r"|grains\.(get|fetch|items?|ls|filter_by|has_value|equals)|hashutil\.(?!digest_file|base64_\w+file)\w+"
    r"|cp\.(get_file_str|cache_(file|files|dir)|list_(master\w*|states)|(stat|hash)_file|envs)"
    r"|file\.(join|basename|dirname|normpath|apply_template_on_contents)|shadow\.gen_password"
    r"|network\.(ip_in_subnet|convert_cidr|calc_net|is_private|is_loopback)"
    r"|state\.(show_\w+|sls_exists|id_exists)"
)
_OF_OTHERS = re.compile(r"(mine|publish)\.\w+|saltutil\.(runner|cmd|wheel)")
_ASKING_FILTERS = (
    *("which", "http_query", "dns_check", "get_uid"),
    *("file_hashsum", "is_empty", "is_text_file", "is_bin_file", "list_files"),
)
_CHANGING_FILTERS = (
    *("random_str", "rand_str", "random_hash", "random_sample", "random_shuffle", "gen_mac"),
    *("strftime", "date_format"),
)
_EVENTS = {
    *("open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename", "os.symlink", "os.chmod"),
    *("os.system", "subprocess.Popen", "socket.connect", "socket.getaddrinfo", "socket.gethostbyname"),
}
_PYTHON = (
    *(f"{sysconfig.get_path('stdlib')}/", "<frozen os", "<frozen genericpath", "<frozen posixpath"),
    *(os.path.dirname(__file__), f"{SALT}utils/files.py", f"{SALT}utils/path.py"),
)
_GO_BETWEEN = (*_PYTHON, os.path.dirname(jinja2.__file__), f"{SALT}loader/", f"{SALT}utils/")
# What Salt, GnuPG and package managers write when they are only asked.
_SCRATCH = ("/var/cache", "/var/log", "/run", "/etc/salt/gpgkeys", "/var/tmp/dnsb-compile.*")
_MARK = Path(WORK, "asked")

# "node", or "master" while a master's code runs: its copy is as good as the master, but has no minions.
standing_in = None


def never_fold():
    """Jinja would call these as it compiles, and then each node with that code would get one answer."""
    for name in (*_ASKING_FILTERS, *_CHANGING_FILTERS):
        if function := JinjaFilter.salt_jinja_filters.get(name):
            JinjaFilter.salt_jinja_filters[name] = _at_each_render(name, function)


def _at_each_render(name, function):
    @jinja2.pass_context
    def called(context, *args, **kwargs):
        if name in _ASKING_FILTERS and standing_in == "node":
            _note(f"the filter '{name}'")
        return function(*args, **kwargs)

    return called


def watch():
    wrap(salt.loader.lazy.LoadedFunc, "__call__", _call)
    wrap(salt.loader.lazy.LazyLoader, "_load", _look_up)
    wrap(salt.loader.lazy.LazyLoader, "__getattr__", _look_up_module)
    wrap(
        salt.utils.network,
        "interfaces",
        lambda own: (addresses.interfaces if standing_in == "node" else own)(),
    )
    Path(WORK, "began").touch()


def watch_python():
    """Slows all a little, so it is only for a tree that has Python in it."""
    sys.addaudithook(lambda event, arguments: event in _EVENTS and _direct(event, arguments))
    wrap(os, "stat", lambda stat, *args, **kwargs: _direct("os.stat", args) or stat(*args, **kwargs))


def take_name(grains):
    """Custom grains often tell a node's role from its name."""
    socket.gethostname = platform.node = lambda: str(grains.get("nodename"))
    wrap(socket, "getfqdn", lambda getfqdn, name="": getfqdn(name) if name else str(grains.get("fqdn")))


def _note(what, message=None):
    report.asked.append(what)
    _MARK.touch()
    message = message or f"{what} is answered by the container that compiles, not by the node"
    report.warn(message, report.here())


def _by_user():
    """Whether the nearest caller that has a will of its own is the user's code."""
    frame = sys._getframe(1)
    while frame:
        path = frame.f_code.co_filename
        if "__jinja_template__" in frame.f_globals or report.is_users(path):
            return True
        if not path.startswith(_GO_BETWEEN) or frame.f_code.co_name in (
            "_load_module",
            "get_source",
            "_note",
        ):
            return False
        frame = frame.f_back
    return False


def _call(call, function, /, *args, **kwargs):
    name = function.name
    utility = standing_in == "node" and function.loader.tag == "utils" and addresses.utility(name)
    if utility and not _is_users(function):
        return utility(*args, **kwargs)
    if standing_in and function.loader.tag == "module" and not _PURE.fullmatch(name) and _by_user():
        if _OF_OTHERS.fullmatch(name):
            _note(name, f"{name} knows of no other minion here, since a listed node has no master that runs")
        elif standing_in == "node" and not _is_users(function):
            if addresses.IN_PART.fullmatch(name):
                _note(name, f"{name} is answered from the node's grains, which hold no netmask")
            elif not addresses.ANSWERED.fullmatch(name):
                _note(name)
    return call(function, *args, **kwargs)


def _is_users(function):
    return report.is_users(getattr(getattr(function.func, "__code__", None), "co_filename", ""))


def _look_up(load, loader, key):
    result = load(loader, key)
    if key not in loader._dict:
        _missing(loader, key)
    return result


def _look_up_module(look_up, loader, name):
    try:
        return look_up(loader, name)
    except AttributeError:
        if not name.startswith("_"):
            _missing(loader, name)
        raise


def _missing(loader, name):
    """A function that Salt has, but only on another system or with a program that the container lacks."""
    if standing_in != "node" or loader.tag != "module" or not _by_user():
        return
    module, _, function = name.partition(".")
    paths = [Path(f"{SALT}modules/{stem}.py") for stem in offers.by_name(f"{SALT}modules").get(module, ())]
    defined = re.compile(rf"^(def )?{re.escape(function)}_?(\(| =)".encode(), re.MULTILINE)
    if any(path.is_file() and (not function or defined.search(path.read_bytes())) for path in paths):
        _note(name, f"{name} does not load in the container that compiles, though it may on the node")


def _direct(event, arguments):
    subject = arguments[0] if arguments else None
    if (
        standing_in != "node"
        or isinstance(subject, int)
        or str(subject).startswith((WORK, "/srv/lab/", SALT))
    ):
        return
    frame = sys._getframe(2)
    # What Salt and Jinja read for their own ends, as to show a line of a template, is not the code's doing.
    while frame and frame.f_code.co_filename.startswith(_PYTHON):
        if frame.f_code.co_name in ("_note", "_missing") or "linecache" in frame.f_code.co_filename:
            return
        frame = frame.f_back
    if frame and "__jinja_template__" not in frame.f_globals and report.is_users(frame.f_code.co_filename):
        _note(f"Python's {event}")


def because(since):
    """The end of an error's message, if `report.asked` has grown beyond the length `since`."""
    if not (names := ", ".join(dict.fromkeys(report.asked[since:]))):
        return ""
    return f"this may be for want of a real node: before it, the code asked the container ({names})"


def changed():
    """The paths that the compiles have changed in the container."""
    if not _MARK.exists():
        return []
    pruned = [word for path in _SCRATCH for word in ("-path", path, "-prune", "-o")]
    command = ["find", "/", "-xdev", *pruned, "-cnewer", f"{WORK}/began", "-print0"]
    paths = (
        subprocess.run(command, capture_output=True, check=False).stdout.decode(errors="replace").split("\0")
    )
    # A folder changes with what is in it.
    folders = {"", "/tmp", "/var/tmp", *map(os.path.dirname, paths)}
    # Where the `data` module and a local mine keep their values.
    store = [f"{CACHE}/datastore"] if os.path.exists(f"{CACHE}/datastore") else []
    return sorted(path for path in set(paths) - folders if "/__pycache__" not in path) + store
