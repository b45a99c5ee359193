"""What a process holds, as /proc shows it."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

from .machines import machine


def status(pid, field):
    return re.search(rf"^{field}:\s*(\S+)", machine.read(f"/proc/{pid}/status"), re.M)[1]


def private_bytes(pid):
    return 1024 * (int(status(pid, "RssAnon")) + int(status(pid, "RssShmem")))


def threads(pid):
    return sorted(machine.listdir(f"/proc/{pid}/task"))


def descriptors(pid):
    """The distinct pairs of number and file, over every thread's table."""
    found = set()
    for link in Path(f"/proc/{pid}/task").glob("*/fd/*"):
        with contextlib.suppress(FileNotFoundError):
            found.add((int(link.name), os.readlink(link)))
    return found


def mapping_count(pid):
    return machine.read(f"/proc/{pid}/maps").count("\n")


def timer_count(pid):
    return machine.read(f"/proc/{pid}/timers").count("signal:")


@contextlib.contextmanager
def thread_stopped(pid, name):
    """Holds the first thread of this name still, as a dead disk would."""
    seize, interrupt, detach, any_thread = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    tid = min(int(path.parent.name) for path in Path(f"/proc/{pid}/task").glob("*/comm")
              if path.read_text() == f"{name}\n")
    assert ptrace(seize, tid, 0, 0) == 0 and ptrace(interrupt, tid, 0, 0) == 0
    os.waitpid(tid, any_thread)
    try:
        yield
    finally:
        ptrace(detach, tid, 0, 0)
