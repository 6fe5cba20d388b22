"""The state functions that a node may have by the time that a run reaches them.

Salt's loader has only those that work here and now: none for Windows, and none whose program an earlier
state installs.
"""

import functools

import salt.loader
import salt.loader.lazy
import salt.state
from dnsb_call.notes import SALT

from . import memo, offers
from .work import wrap

# Modules for one kernel, by the start of their file's name.
_ONLY_ON = {"Windows": ("win_", "reg", "chocolatey"), "Darwin": ("mac_", "macdefaults", "macpackage")}
# These need a kernel or a program that Windows cannot have.
_NOT_ON_WINDOWS = (
    *("selinux", "sysctl", "kmod", "mount", "lvm", "acl", "iptables", "nftables", "firewalld"),
    *("cron", "alternatives", "debconf", "ssh_known_hosts"),
)


def install():
    def load_modules(load, state, *args, **kwargs):
        load(state, *args, **kwargs)
        state.states = StateFunctions(state.states)

    wrap(salt.state.State, "load_modules", load_modules)


class StateFunctions:
    """Stands in for `State.states`. Its functions are only looked at, never called."""

    def __init__(self, loader):
        self._loader = loader
        self.opts = loader.opts
        self.inject_globals = {}
        self._modules = {}

    def __contains__(self, name):
        return bool(self.candidates(name))

    def __getitem__(self, name):
        if not (functions := self.candidates(name)):
            raise KeyError(name)
        return functions[0]

    def candidates(self, name):
        """Several modules may take one name, and the node's settings or packages choose."""
        module, _, function = name.partition(".")
        found = [functions[function] for functions in self._functions(module) if function in functions]
        if found or any(path.startswith(SALT) for path in self.paths(module, anywhere=True)):
            return found
        # A module of the tree may get its name or its functions only as its `__virtual__` runs.
        return [self._loader._dict[name]] if name in self._loader else []

    def missing_fun_string(self, name):
        module = name.partition(".")[0]
        if not self.paths(module) and (others := self.paths(module, anywhere=True)):
            kernel = _kernel_of(others[0])
            return f"'{module}' is only for {kernel}" if kernel else f"'{module}' is not for Windows"
        return None

    def unloadable(self, module):
        """Why the container cannot import a module that the node may be able to."""
        return next((str(one) for one in self._functions(module) if isinstance(one, Unloadable)), None)

    def paths(self, module, anywhere=False):
        mapping, kernel = self._loader.file_mapping, self.opts["grains"].get("kernel")
        paths = [
            mapping[stem][0]
            for folder in self._loader.module_dirs
            for stem in offers.by_name(folder).get(module, ())
            if stem in mapping and mapping[stem][0].startswith(folder)
        ]
        paths = [path for path in paths if anywhere or _kernel_of(path) in (None, kernel)]
        is_unfit = kernel == "Windows" and module in _NOT_ON_WINDOWS and not anywhere
        # Salt's state module works wherever the tree brings the functions that it calls.
        if is_unfit and module not in offers.by_name(f"{self.opts['extension_modules']}/modules"):
            paths = [path for path in paths if not path.startswith(SALT)]
        # The module for this kernel takes the place of Salt's general one.
        special = any(_kernel_of(path) == kernel for path in paths)
        return [path for path in paths if not special or _kernel_of(path) or not path.startswith(SALT)]

    def _functions(self, module):
        if module not in self._modules:
            self._modules[module] = [
                _of_salt(path) if path.startswith(SALT) else _load(path, self._loader)
                for path in self.paths(module)
            ]
            for path in self.paths(module):
                if path.startswith(SALT):
                    memo.in_parent(_of_salt, path)
        return self._modules[module]


class Unloadable(dict):
    """A module of which no function is known."""

    def __init__(self, reason):
        self._reason = reason

    def __str__(self):
        return self._reason


def _kernel_of(path):
    stem = path.rpartition("/")[2].removesuffix(".py")
    for kernel, names in _ONLY_ON.items() if path.startswith(SALT) else ():
        if any(stem.startswith(name) if name.endswith("_") else stem == name for name in names):
            return kernel
    return None


@memo.parents_task
@functools.cache
def _of_salt(path):
    return _load(path, None)


def _load(path, like):
    folder, _, file = path.rpartition("/")
    loader = salt.loader.lazy.LazyLoader(
        [folder],
        like.opts if like else {"optimization_order": [0, 1, 2], "cython_enable": False, "grains": {}},
        tag="states",
        loaded_base_name="salt.loaded.judged",
        pack=dict(like.pack) if like else None,
        virtual_enable=False,
        extra_module_dirs=like.extra_module_dirs if like else None,
    )
    stem = file.removesuffix(".py")
    if not loader._load_module(stem):
        reason = loader.missing_modules.get(stem)
        return Unloadable(str(reason)) if isinstance(reason, ImportError) or not like else {}
    return {name.partition(".")[2]: function for name, function in loader._dict.items()}
