"""What the benchmarks read from /proc, and how they print it."""

import contextlib
import re
from pathlib import Path

import harness

BENCH = Path(__file__).resolve().parent
MIB = 1 << 20


class Launcher(harness.Launcher):
    """Tells of its programs only if something went wrong."""

    def __exit__(self, *error):
        with contextlib.nullcontext() if error[0] else contextlib.redirect_stdout(None):
            super().__exit__(*error)


def own_threads(pid):
    return [task for task in Path(f"/proc/{pid}/task").iterdir()
            if (task / "comm").read_text().startswith("pprofd-")]


def own_seconds(pid):
    """The CPU time of the profiler's threads, by the kernel's count."""
    return sum(int((task / "schedstat").read_text().split()[0]) for task in own_threads(pid)) / 1e9


def own_wakeups(pid):
    return sum(int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", (task / "status").read_text(),
                             re.MULTILINE)[1]) for task in own_threads(pid))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")
