"""What a process holds, as /proc shows it."""

import contextlib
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
