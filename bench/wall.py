#!/usr/bin/python3
"""The costs of a wall profile at its default rate, of its history, and of a change of label.

Besides 2,000 threads of which 1% wake 20 times a second, it measures a tenth of that, and a case
with too many waking for every round to fit its budget.
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from common import BENCH, Launcher, heading, own_seconds, own_wakeups, row  # noqa: E402
from harness import EMBEDDED, SUPERVISED, build  # noqa: E402
from harness.linking import LINK_FLAGS  # noqa: E402

SECONDS = 10
HISTORY_SECONDS = 20
HISTORY_CASES = [(200, 0), (200, 2), (200, 200)]
CASES = [(200, 2), (2000, 20), (2000, 200)]


def wall_cost(threads, waking):
    """The share of a core that the profiler's threads take, from the request to its answer."""
    with Launcher() as launch:
        host = launch.run(build(BENCH / "wall.c"), threads, waking)
        host.wait_for_output("ready", 120)
        host.profile("threads")  # reads the symbols
        before = own_seconds(host)
        profile = host.profile("wall", seconds=SECONDS)
        share = (own_seconds(host) - before) / SECONDS
        covered = profile.total("descend") / (threads * SECONDS * 1e9)
        return f"{share:.2%}", f"{covered:.1%}", "yes" if "busy" in str(profile.comments) else "no"


def history_cost(placement, threads, waking):
    """All that the profiler's threads take while nobody asks, of which the wall history is part."""
    with Launcher(placement) as launch:
        host = launch.run(build(BENCH / "wall.c"), threads, waking)
        host.wait_for_output("ready", 120)
        time.sleep(5)
        seconds, wakeups = own_seconds(host), own_wakeups(host)
        time.sleep(HISTORY_SECONDS)
        seconds = own_seconds(host) - seconds
        wakeups = own_wakeups(host) - wakeups
        past = host.profile("wall", **{"from": f"-{HISTORY_SECONDS}s", "seconds": SECONDS})
        return (f"{seconds / HISTORY_SECONDS:.3%}", f"{wakeups / HISTORY_SECONDS:.1f}",
                f"{past.total('descend') / (threads * SECONDS * 1e9):.1%}")


def history_costs():
    heading("Placement", "Threads", "Waking", "Profiler's share of a core",
            "Wake-ups a second in the host", "Time with a stack")
    for placement in EMBEDDED, SUPERVISED:
        for case in HISTORY_CASES:
            row(placement, *case, *history_cost(placement, *case))


def label_costs():
    with Launcher() as launch:
        host = launch.preload(build(BENCH / "labels.c", *LINK_FLAGS), wait=False)
        assert host.wait() == 0, host.describe()
        return host.stdout.split()


def main():
    heading("Threads", "Waking", "Profiler's share of a core", "Time with a stack", "Slowed")
    for threads, waking in CASES:
        row(threads, waking, *wall_cost(threads, waking))
    print()
    history_costs()
    print()
    heading("Label change, ns", "Save and restore, ns")
    row(*label_costs())


if __name__ == "__main__":
    main()
