"""pprofd's cost at 100 Hz in both placements, beside its peers in the same run."""

import os
import statistics
import time

import busy_redis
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


def pause_figures(host):
    figures = host.wait_for_output(r"(\d+) samples, (\d+) ns each, empty handler (\d+) ns", 120)
    return int(figures[1]), int(figures[2]) / int(figures[3])


def pause():
    program = build(BENCH / "pause.c", "-fno-ipa-icf")

    def ours(launch):
        host = launch.run(program)
        sent, ratio = pause_figures(host)
        profile = host.profile(**{"from": "-5m"})
        whole = profile.total("main", "h3", "a0", "pause_work", type="samples",
                              where=lambda sample: sample.whole)
        # A supervisor believes only as many of these forged samples as there was CPU time for.
        taken = host.metrics().total("pprofd_samples_total")
        assert whole > 0 and (taken if launch.supervised else whole) >= sent, profile.describe()
        return ratio

    peers = {"gperftools": busy_redis.GPERFTOOLS}
    if library := os.environ.get("ASYNC_PROFILER"):
        peers["async-profiler"] = {
            "LD_PRELOAD": library,
            "ASPROF_COMMAND": "start,event=ctimer,cstack=dwarf,interval=10ms,file=cpu.collapsed"}
    with Launcher() as launch:
        theirs = "; ".join(f"{name} {pause_figures(launch.plain(program, env=env))[1]:.1f}x"
                           for name, env in peers.items())
    row("A sample's pause over an empty handler's", *ratios(in_both(ours)), theirs, "1.15x")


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
    def shell_loop(launch):
        shells = launch.run("bash", "-c", SHELL_LOOP), launch.plain("bash", "-c", SHELL_LOOP)
        profiled, bare = zip(*([shell.order("") for shell in shells] for _ in range(SHELL_ROUNDS)))
        return statistics.median(profiled) / statistics.median(bare)

    def child_and_thread(launch):
        host = launch.run(build(BENCH / "starts.c"), wait=False)
        assert host.wait(300) == 0, host.describe()
        child, bare_child, thread, bare_thread = map(float, host.stdout.split())
        return child / bare_child, thread / bare_thread

    children, threads = zip(*in_both(child_and_thread))
    row("A shell loop of `$(…)`", *ratios(in_both(shell_loop)), "", "1.3x supervised")
    row("Starting `/bin/true`", *ratios(children), "", "1.3x supervised")
    row("Creating and joining a thread", *ratios(threads), "", "1.5x")


MEASURES = {"pause": pause, "throughput": busy_redis.throughput, "redis": busy_redis.profiles,
            "postgresql": postgresql, "flood": flood, "idle": idle, "starts": starts}


def main(names=MEASURES):
    heading("Measure, at 100 Hz", "Embedded", "Supervised", "Peers", "Target")
    for name in names:
        MEASURES[name]()
