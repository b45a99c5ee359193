"""What a busy Redis pays at 100 Hz, beside perf and gperftools in the same run."""

import math
import os
import re
import shutil
import signal
import statistics
import subprocess
import time

from common import MIB, PLACEMENTS, Launcher, all_seconds, in_both, own_seconds, row, warm_share
from harness import EMBEDDED, SUPERVISED, free_port, resources, run, servers, wait_until

WINDOW_SECONDS = 10
LATER_PROFILES = 3
GPERFTOOLS = {"LD_PRELOAD": "libprofiler.so.0", "CPUPROFILE": "cpu.prof"}
PERF_RECORD = "perf", "record", "-e", "cpu-clock", "-F", 100, "--call-graph", "dwarf"
ROUNDS, WARMING_SECONDS, ROUND_SECONDS = 24, 2, 3
STUDENT_95 = 2.069  # for that many rounds


def cost_of(*command, cwd):
    """A command's CPU seconds, and its peak memory in MiB. Our own child's peak would be at least
    our own size, so the small `time` starts it."""
    report = cwd / "cost"
    subprocess.run(["time", "-o", report, "-f", "%U %S %M", *map(str, command)], cwd=cwd,
                   stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    user, system, peak_kib = map(float, report.read_text().split())
    return user + system, peak_kib / 1024


def load(launch, port, under=()):
    """Busy, but over few keys, so that Redis's own memory stands still."""
    launch.plain(*under, "redis-benchmark", "-p", port, "-q", "-l", "-P", 32, "-r", 1000, "-n",
                 10**8, "zadd", "set", "__rand_int__", "__rand_int__")


def plain_redis(launch, under=(), **options):
    port = free_port()
    host = launch.plain(*under, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                        **options)
    wait_until(lambda: run("redis-cli", "-p", port, "ping", check=False).stdout == "PONG\n")
    return servers.Server(host, port, None, [])


def perf_cost():
    """Also returns the private memory of a busy Redis with no profiler in it."""
    with Launcher() as launch:
        server = plain_redis(launch)
        load(launch, server.port)
        record = cost_of(*PERF_RECORD, "-p", server.host.pid, "--", "sleep", WINDOW_SECONDS,
                         cwd=launch.directory)
        bare_bytes = resources.private_bytes(server.host.pid)
        server.host.popen.kill()
        script = cost_of("perf", "script", cwd=launch.directory)
        return record[0] + script[0], max(record[1], script[1]), bare_bytes


def gperftools_cost():
    with Launcher() as launch:
        server = plain_redis(launch, env=GPERFTOOLS)
        load(launch, server.port)
        time.sleep(WINDOW_SECONDS)
        server.host.popen.send_signal(signal.SIGTERM)
        server.host.wait()
        return cost_of("google-pprof", "--text", shutil.which("redis-server"),
                       GPERFTOOLS["CPUPROFILE"], cwd=launch.directory)


def our_cost(launch):
    """The seconds for the first profile and for a later one, the most private memory straight after
    one, and the warm share."""
    server = servers.redis(launch)
    host, spent, held = server.host, [], []
    # Loading the library happens on the host's thread, so all its time so far counts.
    start_up = all_seconds(host) - own_seconds(host)
    load(launch, server.port)
    for _ in range(1 + LATER_PROFILES):
        profile = host.request("profile", seconds=WINDOW_SECONDS).profile()
        held.append(resources.private_bytes(host.pid))
        spent.append(own_seconds(host))
        assert profile.whole_share() >= 0.99 and profile.total("zsetAdd"), profile.describe()
        assert not profile.hurried
    return (start_up + spent[0], (spent[-1] - spent[0]) / LATER_PROFILES, max(held),
            warm_share(host, WINDOW_SECONDS))


def profiles():
    perf_seconds, perf_mib, bare_bytes = perf_cost()
    report_seconds, report_mib = gperftools_cost()
    first, later, held, warm = zip(*in_both(our_cost))

    def against_perf(costs):
        return [f"{seconds * 1000:.0f} ms, 1/{perf_seconds / seconds:.0f}" for seconds in costs]

    row("CPU for the first named 10 s profile of a busy Redis, with start-up, against perf's",
        *against_perf(first),
        f"perf {perf_seconds:.2f} s; gperftools' report {report_seconds:.2f} s", "1/12")
    row("The same, for each later one", *against_perf(later), "the same", "1/50")
    row("Private memory added to Redis, straight after a scrape",
        *(f"{(size - bare_bytes) / MIB:.1f} MiB" for size in held),
        f"peaks: perf {perf_mib:.0f} MiB; gperftools' report {report_mib:.0f} MiB", "6 MiB; 1 MiB")
    row("Samples finished in the handler, once warm: Redis", *(f"{share:.1%}" for share in warm),
        "", "95%")


def commands_and_seconds(server):
    info = servers.redis_cli(server, "info", "stats")
    return int(re.search(r"total_commands_processed:(\d+)", info)[1]), all_seconds(server.host)


def one_round(start):
    """A server's commands for a CPU second, its profiler's included, over a bare one's. The two
    share a core at the same time, so what the machine does to one, it does to the other."""
    cores = sorted(os.sched_getaffinity(0))
    serving, loading = (["taskset", "-c", core] for core in (cores[0], cores[-1]))
    with Launcher(SUPERVISED if start == SUPERVISED else EMBEDDED) as launch:
        pair = [plain_redis(launch, serving),
                servers.redis(launch, under=serving) if start in PLACEMENTS else
                plain_redis(launch, serving, env=start)]
        for server in pair:
            load(launch, server.port, loading)
        if start in PLACEMENTS:  # as many samples as its first minute would have, to learn from
            pair[1].host.get("profile", seconds=WARMING_SECONDS, hz=5000)
        time.sleep(WARMING_SECONDS)
        before = list(map(commands_and_seconds, pair))
        time.sleep(ROUND_SECONDS)
        after = list(map(commands_and_seconds, pair))
    bare, profiled = ((end[0] - then[0]) / (end[1] - then[1]) for then, end in zip(before, after))
    return profiled / bare


def throughput():
    def interval(ratios):
        margin = STUDENT_95 * statistics.stdev(ratios) / math.sqrt(ROUNDS)
        return f"{statistics.mean(ratios) - 1:+.2%} ± {margin:.2%}"

    embedded, supervised, peer = (interval([one_round(start) for _ in range(ROUNDS)])
                                  for start in (*PLACEMENTS, GPERFTOOLS))
    row("A busy Redis's throughput, with its 95% confidence interval", embedded, supervised,
        f"gperftools {peer}", "within 0.5%")
