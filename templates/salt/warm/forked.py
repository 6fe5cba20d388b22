"""Makes the fork of a process that has loaded Salt do what a new salt-call would do."""

import copy
import functools
import glob
import importlib
import inspect
import os
import platform
import signal
import sys
import time
import traceback
import types

import distro
import salt.crypt
import salt.fileclient
import salt.loader.lazy
import salt.utils.entrypoints
import salt.utils.event
from dnsb_call.observer import Observer

SALT = os.path.dirname(salt.__file__)


def packages_changed(since):
    """Whether what was imported at that time may be out of date. No fork can make up for that."""
    return _last_install() > since


def _last_install():
    folders = [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]
    return max((os.stat(folder).st_mtime for folder in folders if os.path.isdir(folder)), default=0)


def answer(call, request):
    """The status and output of `call`, and the observer's report. It must be made in a fork."""
    os.setsid()
    try:
        with open(request["pid_file"], "x") as file:
            file.write(str(os.getpid()))
    except FileExistsError:
        return {"code": 1, "stdout": "", "stderr": "dnsb interrupted the run", "notes": []}
    signal.alarm(request["limit"])
    streams = {"stdout": os.memfd_create("stdout"), "stderr": os.memfd_create("stderr")}
    for number, stream in enumerate((os.open(os.devnull, os.O_RDONLY), *streams.values())):
        os.dup2(stream, number)
    process, code, observer = os.getpid(), 0, Observer(request)
    try:
        _forget()
        if request["tuned"]:
            _remember_scans()
            _remember_keys()
            _remember_entry_points()
            _list_once_for_a_sync()
            _skip_absent_daemon()
        call()
    except SystemExit as end:
        code = end.code or 0
        if not isinstance(code, int):
            print(code, file=sys.stderr)
            code = 1
    except BaseException:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    sys.stderr.flush()
    # A state may fork too, as for `cmd.run_bg`, and leave by an exception.
    if os.getpid() != process:
        os._exit(code)
    texts = {name: os.pread(one, os.fstat(one).st_size, 0) for name, one in streams.items()}
    os.remove(request["pid_file"])
    printed = {name: text.decode(errors="replace") for name, text in texts.items()}
    return {"code": code, **printed, **observer.finish()}


def _forget():
    """What the parent has learnt of the host and of the user's modules."""
    installed = (sys.prefix, sys.base_prefix, os.path.dirname(__file__))
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(path, str) and not path.startswith(installed):
            del sys.modules[name]
    importlib.invalidate_caches()
    platform._uname_cache = platform._os_release_cache = None
    getattr(distro, "distro", distro)._distro = distro.LinuxDistribution()
    time.tzset()


def _remember_scans():
    """One run has Salt's loader list the same folders more than a hundred times."""
    scan, known = salt.loader.lazy.LazyLoader._refresh_file_mapping, {}

    def remembered(loader):
        folders = [(folder, _contents(folder)) for folder in loader.module_dirs]
        key = repr((loader.tag, folders, sorted(loader.disabled), loader.static_modules))
        if key not in known:
            scan(loader)
            known[key] = (loader.file_mapping, loader.suffix_map, loader.suffix_order)
        loader.file_mapping, loader.suffix_map, loader.suffix_order = (one.copy() for one in known[key])

    salt.loader.lazy.LazyLoader._refresh_file_mapping = remembered


def _contents(folder):
    if folder.startswith(SALT) and os.path.isdir(folder):
        return os.stat(folder).st_mtime_ns
    folder = glob.escape(folder)
    return glob.glob(f"{folder}/*") + glob.glob(f"{folder}/*/__init__.*")


def _remember_keys():
    """Salt 3008 reads and checks its RSA key again for each request, which is a third of a small run."""
    if library := getattr(salt.crypt, "serialization", None):
        salt.crypt.serialization = proxy = types.ModuleType(library.__name__)
        proxy.__getattr__ = functools.partial(getattr, library)
        # The key is the minion's own, and the master checks what it signs.
        load = functools.partial(library.load_pem_private_key, unsafe_skip_rsa_key_validation=True)
        proxy.load_pem_private_key = functools.lru_cache(load)


def _remember_entry_points():
    """Salt reads the metadata of all its packages anew twice a second."""
    read = inspect.unwrap(salt.utils.entrypoints.iter_entry_points)
    known = functools.lru_cache(lambda stamp, *args, **kwargs: read(*args, **kwargs))
    salt.utils.entrypoints.iter_entry_points = lambda *args, **kwargs: known(_last_install(), *args, **kwargs)


def _list_once_for_a_sync():
    """`sync_all` asks for the list of all files 21 times. Of two minions that ask at once, one sleeps."""
    ask, known = salt.fileclient.RemoteClient.file_list, {}

    def file_list(client, *args, **kwargs):
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        sync = next((frame for frame in frames if frame.f_code.co_name == "sync_all"), None)
        key = (sync, repr((type(client), args, kwargs)))
        if not sync or key not in known:
            known[key] = ask(client, *args, **kwargs)
        return copy.copy(known[key])

    salt.fileclient.RemoteClient.file_list = file_list


def _skip_absent_daemon():
    """Without a daemon, Salt 3008 tries its socket for a whole second in each highstate, and then goes on."""
    connect = salt.utils.event.SaltEvent.connect_pull

    def unless_absent(bus, *args, **kwargs):
        # Salt 3006 has no `node`, and does not wait.
        waits = (
            getattr(bus, "node", "") == "minion"
            and bus._run_io_loop_sync
            and bus.opts.get("ipc_mode") != "tcp"
        )
        if waits and not glob.glob(f"{glob.escape(bus.opts['sock_dir'])}/*_pull.ipc"):
            return False
        return connect(bus, *args, **kwargs)

    salt.utils.event.SaltEvent.connect_pull = unless_absent
