#!/usr/bin/python3
"""What names cost: CPU time and memory for a first profile, a repeat, and one with new addresses.

    bench/names.py [FILE...]

With no file it measures libc, Node.js and a generated C++ program with over 100 MB of debug
information, which is built once. It needs a build, as the tests do.
"""

import random
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness import ROOT, run  # noqa: E402
from harness.names import build_id, converse, symbols, tool  # noqa: E402
from harness.paths import cache_directory  # noqa: E402

LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")
LARGE_UNITS = 1500


def large_program():
    """One template-heavy unit, linked many times over with its symbols made local."""
    directory = cache_directory() / "large-names"
    path = directory / "large"
    if not path.exists():
        directory.mkdir(exist_ok=True)
        unit = directory / "unit.o"
        run("g++", "-O2", "-g", "-fPIC", "-c", ROOT / "tests/programs/names/shapes.cc",
            "-o", unit)
        run("objcopy", "--remove-section=.group", "--keep-global-symbol=none", unit)
        run("g++", "-shared", "-fuse-ld=lld", *[unit] * LARGE_UNITS, "-o", path, timeout=600)
    return path


def measure(path, function_count, address_count):
    """Addresses cluster in functions, as a profile's do. A later one adds 5% of each."""
    chance = random.Random(1)
    spans = [span for _, span in symbols(path) or symbols(path, "-D") if span]

    def choose(hot, count):
        return [chance.choice(chance.choice(hot)) for _ in range(count)]

    hot = chance.sample(spans, min(function_count, len(spans)))
    first = choose(hot, address_count)
    later = first + choose(hot, address_count // 20) + choose(spans, function_count // 20)
    lines = [line for addresses in (first, first, later)
             for line in [*(f"{address:x}" for address in sorted(addresses)), "trim"]]
    output = converse([tool(), path, build_id(path)], lines)
    rounds = [line.split("\t")[1:] for line in output.splitlines() if line.startswith("#\t")]
    _, held, resident, peak = (float(figure) / 1024 for figure in rounds[-1])
    print(f"| {path.name} | {address_count} in {function_count} | "
          + "".join(f"{figures[0]} | " for figures in rounds)
          + f"{held:.1f} | {resident:.1f} | {peak:.0f} |", flush=True)


def main():
    print("| File | Addresses in functions | First, ms | Repeat, ms | 5% new, ms | Cache, MiB "
          "| Private memory added, MiB | Peak resident, MiB |\n" + "|---" * 8 + "|")
    if not sys.argv[1:]:
        measure(LIBC, 60, 600)
    for path in sys.argv[1:] or filter(None, [shutil.which("node"), large_program()]):
        measure(Path(path), 1000, 5000)


if __name__ == "__main__":
    main()
