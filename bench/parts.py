"""The parts of bench/run. Each prints a Markdown table."""

import functools
import os
import platform
import re
import subprocess
import sys
import traceback
from pathlib import Path

BENCH = Path(__file__).resolve().parent
sys.path.insert(0, str(BENCH.parent / "tests"))

import growth  # noqa: E402
import runtime_peers  # noqa: E402
import soak  # noqa: E402
import targets  # noqa: E402


def script(*command):
    return lambda: subprocess.run([*command[:-1], BENCH / command[-1]], check=True)


PARTS = {
    "targets": targets.main,
    "truth": script(sys.executable, "truth.py"),
    "growth": growth.growth,
    "large": growth.large_programs,
    "history": growth.history,
    "store": script(sys.executable, "store.py"),
    "waits": script(sys.executable, "wall.py"),
    "heap": script(sys.executable, "heap_and_locks.py"),
    "runtimes": script(sys.executable, "runtimes.py"),
    "peers": runtime_peers.main,
    "names": script(sys.executable, "names.py"),
    "page": script("node", "page.js"),
}


# These run only when they are named.
OTHERS = {name: functools.partial(targets.main, [name]) for name in targets.MEASURES} | {
    "soak": soak.main}


def main():
    parts = PARTS | OTHERS
    unknown = set(sys.argv[1:]) - set(parts)
    if unknown:
        sys.exit(f"no such part: {', '.join(unknown)}; the parts are {', '.join(parts)}")
    model = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    print(f"{os.cpu_count()} cores ({model or platform.machine()}), Linux {platform.release()}, "
          f"load {os.getloadavg()[0]:.1f}")
    failed = []
    for name in sys.argv[1:] or PARTS:
        print(f"\n## {name}\n", flush=True)
        try:
            parts[name]()
        except Exception:  # the other parts are still worth having
            traceback.print_exc()
            failed.append(name)
        sys.stdout.flush()
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
