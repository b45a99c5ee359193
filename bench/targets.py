"""pprofd's cost at 100 Hz, beside gperftools and perf in the same run."""

import os
import shutil
import signal
import statistics
import subprocess
import time

from common import BENCH, MIB, Launcher, heading, own_seconds, own_wakeups, row
from harness import build, free_port, resources, run, servers, wait_until

WINDOW_SECONDS = 10
LATER_PROFILES = 3
SETTLE_SECONDS = 4
GPERFTOOLS = "libprofiler.so.0"


def pause_figures(host):
    figures = host.wait_for_output(r"(\d+) samples, (\d+) ns each, empty handler (\d+) ns", 120)
    return int(figures[1]), int(figures[2]) / int(figures[3])


def our_pause(launch, program, *flags):
    host = launch.run(program, flags=flags)
    sent, ours = pause_figures(host)
    profile = host.profile(**{"from": "-5m"})
    whole = profile.total("main", "h3", "a0", "pause_work", type="samples",
                          where=lambda sample: sample.whole)
    # A supervisor believes only as many of these forged samples as there was CPU time for.
    taken = host.metrics().total("pprofd_samples_total")
    assert (whole > 0 and taken >= sent) if flags else whole >= sent, profile.describe()
    return ours


def pause(launch):
    program = build(BENCH / "pause.c", "-fno-ipa-icf")
    ours, supervised = our_pause(launch, program), our_pause(launch, program, "--supervise")
    peer = launch.plain(program, env={"LD_PRELOAD": GPERFTOOLS, "CPUPROFILE": "pause.prof"})
    row("A sample's pause over an empty handler's", f"{ours:.2f}x",
        f"gperftools {pause_figures(peer)[1]:.1f}x", "1.35x")
    row("The same, supervised", f"{supervised:.2f}x", "", "1.35x")


def cost_of(*command, cwd):
    """A command's CPU seconds, and its peak memory in MiB."""
    child = subprocess.Popen(list(map(str, command)), cwd=cwd, stdout=subprocess.DEVNULL,
                             stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    assert status == 0, f"failed: {command}"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def load_redis(launch, port):
    """Busy, but over few keys, so that Redis's own memory stands still."""
    return launch.plain("redis-benchmark", "-p", port, "-q", "-l", "-P", 32, "-r", 1000, "-n",
                        10**8, "zadd", "set", "__rand_int__", "__rand_int__")


def plain_redis(launch, **options):
    port = free_port()
    host = launch.plain("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                        **options)
    wait_until(lambda: run("redis-cli", "-p", port, "ping", check=False).stdout == "PONG\n")
    load_redis(launch, port)
    return host


def perf_cost():
    """Also returns the private memory of a busy Redis with no profiler in it."""
    with Launcher() as launch:
        host = plain_redis(launch)
        record = cost_of("perf", "record", "-e", "cpu-clock", "-F", 100, "--call-graph", "dwarf",
                         "-p", host.pid, "--", "sleep", WINDOW_SECONDS, cwd=launch.directory)
        bare_bytes = resources.private_bytes(host.pid)
        host.popen.kill()
        script = cost_of("perf", "script", cwd=launch.directory)
        return record[0] + script[0], max(record[1], script[1]), bare_bytes


def gperftools_cost():
    with Launcher() as launch:
        host = plain_redis(launch, env={"LD_PRELOAD": GPERFTOOLS, "CPUPROFILE": "redis.prof"})
        time.sleep(WINDOW_SECONDS)
        host.popen.send_signal(signal.SIGTERM)
        host.wait()
        return cost_of("google-pprof", "--text", shutil.which("redis-server"), "redis.prof",
                       cwd=launch.directory)


def warm_share(host, seconds):
    before = host.metrics()
    time.sleep(seconds)
    after = host.metrics()
    warm = 'pprofd_samples_total{unwound="handler"}'
    return (after[warm] - before[warm]) / (after.total("pprofd_samples_total")
                                           - before.total("pprofd_samples_total"))


def redis(launch):
    perf_seconds, perf_mib, bare_bytes = perf_cost()
    report_seconds, report_mib = gperftools_cost()
    server = servers.redis(launch)
    host, spent = server.host, [0.0]
    # Loading the modules happens on the host's thread, so all its time so far counts.
    start_up = host.cpu_seconds() - own_seconds(host.pid)
    load_redis(launch, server.port)
    for _ in range(1 + LATER_PROFILES):
        profile = host.profile(seconds=WINDOW_SECONDS)
        assert profile.whole_share() >= 0.99 and profile.total("zsetAdd"), profile.describe()
        spent.append(own_seconds(host.pid))
    warm = warm_share(host, WINDOW_SECONDS)
    added = (resources.private_bytes(host.pid) - bare_bytes) / MIB
    first = start_up + spent[1]
    later = statistics.mean(b - a for a, b in zip(spent[1:], spent[2:]))
    peers = f"perf {perf_seconds:.2f} s; gperftools' report {report_seconds:.2f} s"
    row("CPU for the first named 10 s profile of a busy Redis, with start-up",
        f"{first * 1000:.0f} ms, 1/{perf_seconds / first:.0f} of perf's", peers, "1/4")
    row("The same, for each later one",
        f"{later * 1000:.0f} ms, 1/{perf_seconds / later:.0f} of perf's", "the same", "1/30")
    row("Private memory added to Redis, between scrapes", f"{added:.1f} MiB",
        f"peaks: perf {perf_mib:.0f} MiB; gperftools' report {report_mib:.0f} MiB", "12 MiB")
    row("Samples finished in the handler, once warm: Redis", f"{warm:.1%}", "", "95%")


def postgresql(launch):
    server = servers.postgresql(launch)
    lasting_connections = [word for word in server.load_command if word != "-C"]
    launch.plain(*lasting_connections, "-S")
    time.sleep(6 * WINDOW_SECONDS)
    row("The same: PostgreSQL, four connections, after a minute",
        f"{warm_share(server.host, WINDOW_SECONDS):.1%}", "", "95%")


def idle(launch):
    host = launch.run("sleep", 600)
    time.sleep(SETTLE_SECONDS)
    before = own_wakeups(host.pid)
    time.sleep(WINDOW_SECONDS)
    row("Wake-ups a second in an idle host",
        f"{(own_wakeups(host.pid) - before) / WINDOW_SECONDS:.1f}", "", "2")


def starts(launch):
    host = launch.run(build(BENCH / "starts.c"), wait=False)
    assert host.wait(300) == 0, host.describe()
    child, bare_child, thread, bare_thread = map(float, host.stdout.split())
    row("Starting `/bin/true` in a profiled family", f"{child / bare_child:.2f}x",
        f"bare: {bare_child:.0f} µs", "2.5x")
    row("Creating and joining a thread", f"{thread / bare_thread:.2f}x",
        f"bare: {bare_thread:.0f} µs", "1.5x")


def main():
    heading("Measure, at 100 Hz", "pprofd", "Peers", "Target")
    for part in (pause, redis, postgresql, idle, starts):
        with Launcher() as launch:
            part(launch)
