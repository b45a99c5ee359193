"""An hour of servers with a store, scrapes and restarts, in which nothing that pprofd holds may
grow. PPROFD_SOAK_MINUTES sets another length."""

import contextlib
import os
import signal
import statistics
import sys
import time

from common import MIB, Launcher, heading, own_processes, row
from harness import SUPERVISED, free_port, resources, run, servers
from harness.daemon import Host
from harness.process import wait_until

MINUTES = int(os.environ.get("PPROFD_SOAK_MINUTES", 60))
TURN_SECONDS = 15
TURNS_PER_RESTART = 8
SCRAPES = [("profile", {"from": "-1m"}), ("heap", {}), ("wall", {"from": "-5m"}), ("mutex", {}),
           ("profile", {"seconds": 1}), ("threads", {}), ("profile", {"from": "-15m"})]
FLAGS = ["--heap", "--locks"]
# How far the last third's median may be above the middle third's. The history fills in the first.
ALLOWED = {"Private MiB": 1.0, "Descriptors": 1, "Mappings": 4}


def holdings(pids):
    return [sum(map(resources.private_bytes, pids)) / MIB,
            sum(len(resources.descriptors(pid)) for pid in pids),
            sum(map(resources.mapping_count, pids))]


def redis_command():
    return ["redis-server", "--bind", "127.0.0.1", "--save", "", "--port", free_port()]


def work_redis(port):
    """Saving forks a child, which comes and goes."""
    wait_until(lambda: run("redis-cli", "-p", port, "ping", check=False).stdout == "PONG\n")
    run("redis-benchmark", "-p", port, "-q", "-P", 32, "-r", 1000, "-n", 10000, "-t", "zadd,set")
    run("redis-cli", "-p", port, "bgsave")


class Restarted:
    """A Redis whose runs follow one another in a store, and end in two ways."""

    def __init__(self, start):
        self._start, self._runs = start, 0
        self._begin()

    def _begin(self):
        self.command = redis_command()
        self.host = self._start(self.command)

    def restart(self):
        self._runs += 1
        os.kill(self.host.pid, signal.SIGKILL if self._runs % 2 else signal.SIGTERM)
        self.host.wait()
        self._begin()


def soak(embedded, supervised, other):
    """Returns each subject's holdings at each turn."""
    def store(name):
        return ["--store", supervised.directory / name]

    daemon = Host(embedded, "--store", embedded.directory / "store")
    command = redis_command()
    listed = daemon.start("lasting", *command, flags=FLAGS)
    lasting = servers.redis(supervised, flags=[*FLAGS, *store("lasting")])
    restarted = [Restarted(lambda command: daemon.start("restarted", *command, flags=FLAGS)),
                 Restarted(lambda command: supervised.run(*command, flags=store("restarted")))]
    nginx = {embedded: servers.nginx(embedded, flags=FLAGS),
             other: servers.nginx(other, flags=[*FLAGS, *store("nginx")])}
    masters = {launch: int(wait_until((launch.directory / "nginx.pid").read_text))
               for launch in nginx}
    subjects = {"Redis, embedded": lambda: [listed.pid],
                "nginx's master, embedded": lambda: [masters[embedded]],
                "`pprofd serve --store`": daemon.daemon.all_pids,
                "Redis, supervised": lambda: [lasting.host.pid],
                "Its supervisor, with a store": lambda: own_processes(lasting.host),
                "nginx's master, supervised": lambda: [masters[other]],
                "Its supervisor, with a store ": lambda: own_processes(nginx[other].host)}
    seen = {name: [] for name in subjects}
    for turn in range(MINUTES * 60 // TURN_SECONDS):
        end = time.monotonic() + TURN_SECONDS
        for port in command[-1], lasting.port, *(each.command[-1] for each in restarted):
            work_redis(port)
        route, query = SCRAPES[turn % len(SCRAPES)]
        assert daemon.daemon.get(route, target="lasting", **query).status == 200
        for server in nginx.values():
            run("curl", "-s", "--compressed", f"http://127.0.0.1:{server.port}/?[1-30]")
        for server in lasting, *nginx.values():
            assert server.host.get(route, **query).status == 200
        if turn % TURNS_PER_RESTART == 0:
            for each in restarted:
                each.restart()
            for master in masters.values():
                os.kill(master, signal.SIGHUP)
        time.sleep(max(end - time.monotonic(), 0))
        for name, pids in subjects.items():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a helper has ended
                seen[name].append(holdings(pids()))
    return seen


def main():
    with Launcher() as embedded, Launcher(SUPERVISED) as supervised, Launcher(SUPERVISED) as other:
        seen = soak(embedded, supervised, other)
    heading(f"Medians of each third of {MINUTES} minutes", *ALLOWED)
    grown = []
    for name, turns in seen.items():
        third = len(turns) // 3
        medians = [[statistics.median(column[part * third:][:third]) for part in range(3)]
                   for column in zip(*turns)]
        row(name.strip(), *(", ".join(f"{value:.4g}" for value in column) for column in medians))
        grown += [f"{name}: {what}" for (what, allowed), column in zip(ALLOWED.items(), medians)
                  if column[2] > column[1] + allowed]
    if grown:
        sys.exit(f"not flat: {'; '.join(grown)}")
