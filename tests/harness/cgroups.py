"""A memory limit at which the OOM killer strikes."""

import contextlib
import os
from pathlib import Path

import pytest

from .process import wait_until


def remove_cgroup(group):
    wait_until(lambda: not (group / "cgroup.procs").read_text(), "the cgroup to empty")
    group.rmdir()


@contextlib.contextmanager
def memory_cgroup():
    """The file by which a process enters a cgroup that has 64 MiB. It may be removed early."""
    own = {controllers: path for _, controllers, path in (
        line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())}
    if "memory" in own:
        parent, limit, swap = f"memory{own['memory']}", "limit_in_bytes", "swappiness"
    else:
        parent, limit, swap = own.get("", ""), "max", "swap.max"
    group = Path(f"/sys/fs/cgroup/{parent}/pprofd-test-{os.getpid()}")
    try:
        group.mkdir()
        has_swap = len(Path("/proc/swaps").read_text().splitlines()) > 1
        for name, value in [(limit, 64 << 20)] + [(swap, 0)] * has_swap:
            with open(group / f"memory.{name}", "r+") as file:  # which the kernel must have made
                file.write(str(value))
    except OSError as error:
        with contextlib.suppress(OSError):
            group.rmdir()
        pytest.skip(f"no memory cgroup can be made here: {error}")
    yield group / "cgroup.procs"
    if group.exists():
        remove_cgroup(group)
