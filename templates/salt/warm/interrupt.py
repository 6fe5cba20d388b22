"""Kills a call and all that it started. The argument is the file in which the call writes its process id."""

import contextlib
import os
import sys
from pathlib import Path

import psutil

try:
    # A call that has not begun will find this, and not begin.
    Path(sys.argv[1]).touch(exist_ok=False)
    sys.exit()
except FileExistsError:
    pid = int(Path(sys.argv[1]).read_text() or sys.exit())
    Path(sys.argv[1]).write_text("")

victims = []
with contextlib.suppress(psutil.Error):
    call = psutil.Process(pid)
    call.suspend()
    victims = [call, *call.children(recursive=True)]
for process in psutil.process_iter():
    with contextlib.suppress(OSError):
        if os.getsid(process.pid) == pid:
            victims.append(process)
for process in victims:
    with contextlib.suppress(psutil.Error):
        process.kill()
