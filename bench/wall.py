#!/usr/bin/python3
"""What a wall profile costs at its default rate, and what a change of label costs.

Besides 2,000 threads of which 1% wake 20 times a second, it measures a tenth of that, and a case
with too many waking for every round to fit its budget.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from common import BENCH, Launcher, heading, own_seconds, row  # noqa: E402
from harness import build  # noqa: E402
from harness.linking import LINK_FLAGS  # noqa: E402

SECONDS = 10
CASES = [(200, 2), (2000, 20), (2000, 200)]


def wall_cost(threads, waking):
    """The share of a core that the profiler's threads take, from the request to its answer."""
    with Launcher() as launch:
        host = launch.run(build(BENCH / "wall.c"), threads, waking)
        host.wait_for_output("ready", 120)
        host.profile("threads")  # reads the symbols
        before = own_seconds(host.pid)
        profile = host.profile("wall", seconds=SECONDS)
        share = (own_seconds(host.pid) - before) / SECONDS
        covered = profile.total("descend") / (threads * SECONDS * 1e9)
        return f"{share:.2%}", f"{covered:.1%}", "yes" if "busy" in str(profile.comments) else "no"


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
    heading("Label change, ns", "Save and restore, ns")
    row(*label_costs())


if __name__ == "__main__":
    main()
