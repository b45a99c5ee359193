"""What the benchmarks read from /proc, and how they print it."""

import contextlib
import re
import time
from pathlib import Path

import harness
from harness.process import cpu_seconds

BENCH = Path(__file__).resolve().parent
MIB = 1 << 20
PLACEMENTS = harness.EMBEDDED, harness.SUPERVISED


class Launcher(harness.Launcher):
    """Tells of its programs only if something went wrong."""

    def __exit__(self, *error):
        with contextlib.nullcontext() if error[0] else contextlib.redirect_stdout(None):
            super().__exit__(*error)


def archives(*names):
    """Parts of the build, to link with."""
    return [harness.BUILD / f".libs/lib{name}.a" for name in names]


def in_both(measure):
    """What `measure(launch)` gives in each placement."""
    results = []
    for placement in PLACEMENTS:
        with Launcher(placement) as launch:
            results.append(measure(launch))
    return results


def own_processes(host):
    """Those of a supervisor."""
    return set(host.all_pids()) - set(host.family())


def own_threads(host):
    inside = [task for task in Path(f"/proc/{host.pid}/task").iterdir()
              if (task / "comm").read_text().startswith("pprofd-")]
    return inside + [task for pid in own_processes(host)
                     for task in Path(f"/proc/{pid}/task").iterdir()]


def own_seconds(host):
    """The CPU time of the profiler's threads or processes, by the kernel's count."""
    if processes := own_processes(host):
        return sum(map(cpu_seconds, processes))
    return sum(int((task / "schedstat").read_text().split()[0]) for task in own_threads(host)) / 1e9


def all_seconds(host):
    return sum(map(cpu_seconds, host.all_pids()))


def own_wakeups(host):
    return sum(int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", (task / "status").read_text(),
                             re.MULTILINE)[1]) for task in own_threads(host))


def warm_share(host, seconds):
    """Of the samples in the next seconds, the share that was finished in the handler."""
    before = host.metrics()
    time.sleep(seconds)
    after = host.metrics()
    warm = 'pprofd_samples_total{unwound="handler"}'
    return (after[warm] - before[warm]) / (after.total("pprofd_samples_total")
                                           - before.total("pprofd_samples_total"))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")
