"""pprofd's cost at 100 Hz in both placements, beside its peers in the same run."""

import os
import statistics
import time

import busy_redis
import pause
from common import BENCH, Launcher, heading, in_both, own_wakeups, row, warm_share
from harness import build, servers

WINDOW_SECONDS = 10
SETTLE_SECONDS = 4
SHELL_ROUNDS = 41
SHELL_LOOP = """while read -r; do
    start=$EPOCHREALTIME
    for ((i = 0; i < 50; i++)); do word=$(echo $i); done
    echo done $$ $((${EPOCHREALTIME//[!0-9]} - ${start//[!0-9]}))
done"""


def ratios(figures):
    return [f"{figure:.2f}x" for figure in figures]


def pause_of_async_profiler(launch, program, library):
    host = launch.plain(program, env={
        "LD_PRELOAD": library,
        "ASPROF_COMMAND": "start,event=ctimer,cstack=dwarf,interval=10ms,file=cpu.collapsed"})
    figures = pause.read(host)
    host.send("")
    assert host.wait() == 0, host.describe()
    stacks = [line.rsplit(" ", 1) for line in (launch.directory / "cpu.collapsed").open()]
    assert sum(int(count) for stack, count in stacks if "main;h3;" in stack) >= figures.sent
    return figures


def pauses():
    program = build(BENCH / "pause.c", "-fno-ipa-icf")
    with Launcher() as launch:
        peers = {"gperftools": pause.read(launch.plain(program, env=busy_redis.GPERFTOOLS))}
        if library := os.environ.get("ASYNC_PROFILER"):
            peers["async-profiler"] = pause_of_async_profiler(launch, program, library)
    ours = in_both(lambda launch: pause.measure(launch, [program], ["main", "h3", "a0"]).ratio)
    row("A sample's pause over an empty handler's", *ratios(ours),
        "; ".join(f"{name} {figures.ratio:.1f}x" for name, figures in peers.items()), "1.15x")


def postgresql():
    def short_and_lasting(launch):
        server = servers.postgresql(launch)
        shares = []
        lasting = [word for word in server.load_command if word != "-C"]
        for command in server.load_command, [*lasting, "-S"]:
            load = launch.plain(*command)
            time.sleep(3 * WINDOW_SECONDS)
            shares.append(f"{warm_share(server.host, WINDOW_SECONDS):.1%}")
            load.popen.kill()
        return shares

    short, lasting = zip(*in_both(short_and_lasting))
    row("The same: PostgreSQL, a process for each transaction", *short, "", "90%")
    row("The same: PostgreSQL, four lasting connections", *lasting, "", "95%")


def flood():
    def lost(launch):
        host = launch.run(build(BENCH / "flood.c"), flags=["--heap"])
        time.sleep(SETTLE_SECONDS)
        profile = host.profile(seconds=WINDOW_SECONDS)
        assert host.profile("allocs").total("[lost]"), "the flood was too small"
        return f"{profile.share('[lost]'):.1%}"

    row("CPU profile `[lost]` during a flood of distinct heap stacks", *in_both(lost), "", "none")


def idle():
    def wakeups(launch):
        host = launch.run("sleep", 600)
        time.sleep(SETTLE_SECONDS)
        before = own_wakeups(host)
        time.sleep(WINDOW_SECONDS)
        return f"{(own_wakeups(host) - before) / WINDOW_SECONDS:.1f}"

    row("Wake-ups a second of the profiler's threads, for an idle host", *in_both(wakeups), "",
        "2 embedded")


def starts():
    def shell_loop(launch, *peer):
        command = "bash", "-c", SHELL_LOOP
        shells = (launch.plain if peer else launch.run)(*peer, *command), launch.plain(*command)
        profiled, bare = zip(*([shell.order("") for shell in shells] for _ in range(SHELL_ROUNDS)))
        return statistics.median(profiled) / statistics.median(bare)

    def child_and_thread(launch):
        host = launch.run(build(BENCH / "starts.c"), wait=False)
        assert host.wait(300) == 0, host.describe()
        child, bare_child, thread, bare_thread = map(float, host.stdout.split())
        return child / bare_child, thread / bare_thread

    children, threads = zip(*in_both(child_and_thread))
    with Launcher() as launch:
        peer = shell_loop(launch, *busy_redis.PERF_RECORD, "--")
    row("A shell loop of `$(…)`", *ratios(in_both(shell_loop)), f"perf {peer:.2f}x",
        "1.3x supervised")
    row("Starting `/bin/true`", *ratios(children), "", "1.3x supervised")
    row("Creating and joining a thread", *ratios(threads), "", "1.5x")


MEASURES = {"pause": pauses, "throughput": busy_redis.throughput, "redis": busy_redis.profiles,
            "postgresql": postgresql, "flood": flood, "idle": idle, "starts": starts}


def main(names=MEASURES):
    heading("Measure, at 100 Hz", "Embedded", "Supervised", "Peers", "Target")
    for name in names:
        MEASURES[name]()
