#!/usr/bin/python3
"""What a store costs: a real, busy Redis for the writing, and a week made from that recording."""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from common import BENCH, MIB, Launcher, archives, heading, row  # noqa: E402
from harness import BUILD, build, run, servers  # noqa: E402
from harness.process import cpu_seconds  # noqa: E402
from harness.supervised import named  # noqa: E402

WARM_SECONDS, SECONDS, DAY = 30, 60, 86400
ARCHIVES = archives("disk", "proto", "symbol", "snapshot", "terms", "base")
LIBRARIES = ["-lsqlite3", "-lzstd", "-lprotobuf-c", "-lz", "-llzma", "-liberty"]


def writing_seconds(host):
    """Of the threads that name the news, and of the process that stores it."""
    threads = [task for task in Path(f"/proc/{named(host, 'pprofd-gather')}/task").iterdir()
               if (task / "comm").read_text() == "pprofd-record\n"]
    naming = sum(int((task / "schedstat").read_text().split()[0]) for task in threads) / 1e9
    return naming + cpu_seconds(named(host, "pprofd-store"))


def record_redis(launch):
    """Returns the share of a core that writing takes."""
    server = servers.redis(launch, flags=["--store", "recorded"])
    load = launch.plain(*server.load_command)
    time.sleep(WARM_SECONDS)
    before = writing_seconds(server.host)
    time.sleep(SECONDS)
    share = (writing_seconds(server.host) - before) / SECONDS
    server.host.popen.terminate()
    server.host.wait()
    load.popen.kill()
    return share


def main():
    with Launcher() as launch:
        live_share = record_redis(launch)
        week = build(BENCH / "week.c", f"-I{BUILD}", *ARCHIVES, *LIBRARIES)
        output = run(week, launch.directory / "recorded", launch.directory / "week", timeout=3600)
    *days, (longest, minute, timeline) = [list(map(float, line.split()))
                                          for line in output.stdout.splitlines()]
    sealing_share = sum(day[2] for day in days) / (len(days) * DAY)
    heading("Measure", "pprofd", "Target")
    row("Size for each day", f"{days[-1][0] / len(days) / MIB:.1f} MiB", "50 MiB")
    row("The slowest of 61 ranges of up to a week", f"{longest:.2f} s", "1 s")
    row("One minute", f"{minute * 1000:.0f} ms", "1 s")
    row("The week's timeline", f"{timeline * 1000:.0f} ms", "1 s")
    row("Writing, as a share of a core", f"{live_share + sealing_share:.2%}", "0.3%")
    row("The writer's memory after each day, MiB",
        ", ".join(f"{day[1] / 1024:.1f}" for day in days), "flat")


if __name__ == "__main__":
    main()
