#!/usr/bin/python3
"""What --heap adds to a malloc and free, and --locks to a lock and unlock.

    bench/heap_and_locks.py [heap] [locks]

The cases take turns, and each figure is the best of its runs, or under contention the median. The
exit status is 1 if the profiler slows a fast path of glibc's by more than a quarter. It needs a
build, as the tests do.
"""

import re
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness import PPROFD, ROOT, build, run  # noqa: E402

RUNS = 7
PAIRS = 10_000_000
RATIO_MAX = 1.25
PROFILED = [PPROFD, "run", "--listen", "127.0.0.1:0"]
JEMALLOC = ["env", "LD_PRELOAD=libjemalloc.so.2"]


def measure(command):
    with tempfile.TemporaryDirectory() as directory:
        output = run(*command, cwd=directory, timeout=600).stdout
    return float(re.search(r"^result (\S+)", output, re.MULTILINE)[1])


def table(program, columns, rows):
    """Rows are (title, the row to compare with, command prefix, divisor of the work)."""
    runs = {}
    for _ in range(RUNS):
        for column, (pattern, pairs, threads) in columns.items():
            for title, _, prefix, divisor in rows:
                runs.setdefault((title, column), []).append(
                    measure([*prefix, program, pattern, pairs // divisor, threads]))
    times = {case: (statistics.median if columns[case[1]][0] == "shared" else min)(figures)
             for case, figures in runs.items()}
    ratios = {(title, column): times[title, column] / times[base, column]
              for title, base, _, _ in rows for column in columns if base}
    print(f"| ns a pair | {' | '.join(columns)} |\n" + "|---" * (len(columns) + 1) + "|")
    for title, base, _, _ in rows:
        print(f"| {title} | " + "".join(
            f"{times[title, column]:.1f}" + (f" ({ratios[title, column]:.2f}×) | " if base
                                             else " | ") for column in columns).rstrip())
    print(flush=True)
    return ratios


def heap():
    rows = [("glibc", None, [], 1),
            ("glibc, `--heap`", "glibc", [*PROFILED, "--heap", "--"], 1),
            ("The same, supervised", "glibc", [*PROFILED, "--supervise", "--heap", "--"], 1),
            ("jemalloc", None, JEMALLOC, 1),
            ("jemalloc, `--heap`", "jemalloc", [*JEMALLOC, *PROFILED, "--heap", "--"], 1),
            ("jemalloc, its own `prof:true`", "jemalloc", [*JEMALLOC, "MALLOC_CONF=prof:true"], 1)]
    if shutil.which("heaptrack"):
        rows.append(("glibc, heaptrack", "glibc", ["heaptrack"], 100))
    columns = {"Freed at once": ("hot", PAIRS, 1), "The same, 2 threads": ("hot", PAIRS, 2),
               "A random block replaced": ("replace", PAIRS // 5, 1)}
    ratios = table(build(ROOT / "bench/heap.c"), columns, rows)
    return [ratios["glibc, `--heap`", column] for column in columns]


def locks():
    rows = [("glibc", None, [], 1), ("`--locks`", "glibc", [*PROFILED, "--locks", "--"], 1),
            ("The same, supervised", "glibc", [*PROFILED, "--supervise", "--locks", "--"], 1)]
    columns = {"Mutex": ("mutex", PAIRS, 1), "2 threads, a mutex each": ("mutex", PAIRS, 2),
               "Read lock": ("rwlock", PAIRS, 1), "Mutex, once contended": ("used", PAIRS, 1),
               "8 threads, one mutex": ("shared", PAIRS // 10, 8)}
    ratios = table(build(ROOT / "bench/locks.c"), columns, rows)
    return [ratios["`--locks`", column] for column in list(columns)[:4]]


if __name__ == "__main__":
    worst = max(max({"heap": heap, "locks": locks}[name]())
                for name in sys.argv[1:] or ["heap", "locks"])
    sys.exit(f"a fast path is slowed {worst:.2f} times" if worst > RATIO_MAX else 0)
