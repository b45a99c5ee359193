"""`pprofd serve --store`: taking services' history, and serving it after they have ended."""

import json
import os
import re
import signal
import socket
import struct
import time
from pathlib import Path

import pytest

from harness import NOBODY, PPROFD, build, needs_root, run, wait_until
from harness.cgroups import remove_cgroup
from harness.daemon import Host, open_store, stored_profile
from harness.pprof_files import rows

KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
HEAD = b"HTTP/1.0 200 OK\r\n\r\n"


def empty_chunk():
    """With its size. It has one state, which begins and ends 1 ms into 1970."""
    rows = bytes([0x08, 7, 0x10, 2, 0x1a, 2, 2, 2])
    return struct.pack("<I", 2 + len(rows)) + bytes([0x12, len(rows)]) + rows


class StoringHost(Host):
    """`viewer` shows what is in the store, whatever the services hold."""

    def __init__(self, launch):
        super().__init__(launch, "--store", launch.directory / "store")
        self.targets()  # by its first answer, it has made the store
        self.viewer = open_store(launch, launch.directory / "store")

    def runs(self, target):
        response = self.viewer.get("timeline", target=target)
        return json.loads(response.body)["runs"] if response.status == 200 else []

    def await_stored(self, target, pid, seconds=0):
        """Waits until the store has that process as it is some seconds from now."""
        moment = time.time() + seconds
        wait_until(lambda: any(run["pid"] == pid and run["end"] > moment
                               for run in self.runs(target)), f"{target} to be stored", timeout=60)

    def await_ending(self, target):
        wait_until(lambda: self.runs(target)[-1]["ending"] != "running", f"{target} to end")
        return self.runs(target)[-1]

    def stored_work(self, target):
        """Seconds of CPU."""
        return stored_profile(self.viewer, target=target, **{"from": "-1h"}).total() / 1e9


@pytest.fixture
def host(launch):
    return StoringHost(launch)


def worker(host, name="shop", **options):
    process = host.start(name, build("spike.c"), **options)
    process.order("work 300")
    return process


@pytest.mark.both_placements
@pytest.mark.always_both
def test_killed_service_is_served_and_its_restart_continues(host):
    first = worker(host)
    (pid,) = (int(row["PID"]) for row in host.ps())
    host.await_stored("shop", pid, 1)
    os.kill(pid, signal.SIGKILL)
    ending = host.await_ending("shop")
    # A supervisor may reap the program before the daemon has seen its status.
    assert (ending["ending"], ending.get("signal")) == ("signalled", 9) or \
        (pid != first.pid and ending["ending"] == "ended")
    first.wait()
    wait_until(lambda: host.targets() == {})
    assert f"Ended: process {pid} " in host.daemon.get("/").text
    profile = host.daemon.profile(target="shop", seconds=600)
    assert profile.total("main", "work") > 0.15e9
    assert any(f"process {pid} " in comment for comment in profile.comments)
    assert host.daemon.get("/metrics", target="shop").status == 404

    second = host.start("shop", build("idle.c"))
    host.await_stored("shop", int(host.ps()[0]["PID"]))
    assert list(host.targets()) == ["shop"] and "Ended" not in host.daemon.get("/").text
    past = stored_profile(host.daemon, target="shop", **{"from": "-10m"})
    assert past.total("main", "work") == profile.total("main", "work")
    timeline = json.loads(host.daemon.get("timeline", target="shop").body)
    assert len(timeline["runs"]) == 2
    latest = host.daemon.get("timeline", target="shop", **{"from": "now"})
    assert json.loads(latest.body)["oldest"] == timeline["oldest"]
    assert host.daemon.get("cmdline", target="shop").text == second.command[-1]


@pytest.mark.slow
@pytest.mark.both_placements
def test_service_that_exits_sends_its_last_moments(host):
    service = host.start("shop", build("spike.c"))
    host.await_stored("shop", int(host.ps()[0]["PID"]))
    service.order("work 300")
    service.popen.stdin.close()
    assert host.await_ending("shop")["ending"] in ("exited", "ended")
    assert 0.25 < host.stored_work("shop") < 0.45


def test_restarted_daemon_goes_on_with_the_run(launch, host):
    service = worker(host)
    host.await_stored("shop", service.pid, 1)
    host.daemon.popen.kill()
    host.daemon.wait()
    time.sleep(1)  # the rest of the second in which it was killed is not stored
    service.order("work 300")
    again = StoringHost(launch)
    again.await_stored("shop", service.pid, 1)
    assert len(again.runs("shop")) == 1
    assert 0.5 < again.stored_work("shop") < 0.8


@pytest.mark.slow
def test_service_that_was_frozen_before_its_end_says_what_is_missing(host):
    service = worker(host)
    service.send("work 60000")
    host.await_stored("shop", service.pid, 1)
    os.kill(service.pid, signal.SIGSTOP)
    time.sleep(6)
    os.kill(service.pid, signal.SIGKILL)
    host.await_ending("shop")
    comments = stored_profile(host.viewer, target="shop").comments
    assert any("were not stored" in comment for comment in comments), comments


@pytest.mark.both_placements
@pytest.mark.parametrize("cgroup", ["stays", pytest.param("goes", marks=pytest.mark.slow)])
def test_leak_is_explained_after_the_oom_kill(limited_cgroup, launch, host, cgroup):
    """A service manager removes the cgroup, perhaps before a busy daemon has looked at it."""
    service = host.start("shop", build("dying.c"), flags=["--heap", "--heap-rate", "32KiB"])
    (pid,) = (int(row["PID"]) for row in host.ps())
    limited_cgroup.write_text(str(pid))
    service.order("keep 24")
    host.await_stored("shop", pid)
    wait_until(lambda: stored_profile(host.viewer, "heap").total("keep") > 20 << 20,
               "the leak to be stored")
    host.await_stored("shop", pid, 2)  # by then, the daemon has seen the program in its cgroup
    if cgroup == "goes":
        os.kill(host.daemon.pid, signal.SIGSTOP)
    service.send("keep 1000")
    if cgroup == "goes":
        remove_cgroup(limited_cgroup.parent)
        os.kill(host.daemon.pid, signal.SIGCONT)
    ending = host.await_ending("shop")["ending"]
    assert service.wait() == -signal.SIGKILL
    top = run(PPROFD, "top", "--profile", "heap", launch.directory / "store")
    assert rows(top)["keep"].total_share > 90, top.stdout
    assert host.daemon.profile("heap", target="shop").total("keep") > 20 << 20
    # Before Linux 6.15, a supervisor may reap the program before the daemon has seen its status.
    if not (launch.supervised and ending == "ended" and KERNEL < (6, 15)):
        assert ending == "oom-killed" and "OOM killer" in top.stdout
        assert "OOM killer" in host.daemon.get("/").text


def web_thread_switches(pid):
    (task,) = (task for task in Path(f"/proc/{pid}/task").iterdir()
               if (task / "comm").read_text() == "pprofd-web\n")
    return [line for line in (task / "status").read_text().splitlines() if "ctxt" in line]


@pytest.mark.slow
def test_idle_service_is_left_alone_and_its_waits_are_stored(host):
    service = host.start("shop", build("spike.c"))

    def is_stored_in_silence():
        before = web_thread_switches(service.pid)
        host.await_stored("shop", service.pid, 3)
        return web_thread_switches(service.pid) == before
    wait_until(is_stored_in_silence, "the service to fall silent", timeout=90)
    service.order("work 100")
    wait_until(is_stored_in_silence, "the service to fall silent again", timeout=90)
    os.kill(service.pid, signal.SIGKILL)
    run = host.await_ending("shop")
    wall = host.daemon.profile("wall", target="shop", seconds=600)
    assert wall.total() / 1e9 == pytest.approx(run["end"] - run["start"], abs=1.5)
    timeline = json.loads(host.daemon.get("timeline", target="shop").body)
    assert max(timeline["waiting_ns"]) < 1.1e9 and all(timeline["memory_bytes"][1:-1])


@pytest.mark.parametrize("answer, cause", [
    (b"HTTP/1.0 404 Not Found\r\n\r\nno", "older release"),
    (b"HTTP/1.0 401 Unauthorized\r\n\r\n", "token"),
    (b"hello\r\n\r\n", "does not answer as a profiler"),
    (HEAD + struct.pack("<I", 0xffffffff), "over 64 MiB"),
    (HEAD + struct.pack("<I", 3) + b"\xff\xff\xff", "cannot be read"),
    (HEAD + struct.pack("<I", 0), "cannot be read"),
], ids=["older", "token", "no-http", "huge", "garbage", "empty"])
def test_service_that_cannot_be_stored_is_still_listed(host, answer, cause):
    with host.pretend("shop", answer):
        wait_until(lambda: cause in host.daemon.get("/").text, "the page to say why")
        assert list(host.targets()) == ["shop"]
    assert host.daemon.stderr.count("is not stored") == 1 and host.runs("shop") == []


@pytest.mark.parametrize("answer, tries, seconds", [
    (b"", 4, 1 + 2 + 4), pytest.param(HEAD + empty_chunk(), 8, 12.7, marks=pytest.mark.slow)
], ids=["at-once", "after-a-chunk"])
def test_service_that_hangs_up_is_tried_ever_less_often(host, answer, tries, seconds):
    start = time.monotonic()
    with host.pretend("shop", answer) as received:
        wait_until(lambda: len(received) >= tries, "the daemon to try again", timeout=120)
        assert time.monotonic() - start >= seconds
    assert host.daemon.stderr.count("keeps hanging up") == (0 if answer else 1)
    host.await_stored("shop", worker(host).pid)
    assert "Not stored" not in host.daemon.get("/").text


def test_service_that_floods_is_slowed_down(host):
    with host.pretend("flood") as received:
        _, connection = wait_until(lambda: received)[0]
        start = time.monotonic()
        connection.sendall(HEAD + struct.pack("<I", 64 << 20) + bytes(63 << 20))
        assert time.monotonic() - start > 1, "past 60 MiB, it is read at 1 MiB a second"
        assert list(host.targets()) == ["flood"]


def test_stream_is_not_passed_on_and_has_a_limit(host):
    service = worker(host)
    assert host.daemon.get("chunks", target="shop").status == 404
    host.await_stored("shop", service.pid)
    (path,) = host.directory.iterdir()
    readers, statuses = [socket.socket(socket.AF_UNIX) for _ in range(16)], set()
    for reader in readers:
        reader.connect(str(path))
        reader.sendall(b"GET /debug/pprof/chunks HTTP/1.0\r\n\r\n")
        statuses.add(reader.recv(12)[-3:])
    assert statuses == {b"200", b"503"}
    for reader in readers:
        reader.close()
    service.order("work 100")
    host.await_stored("shop", service.pid)


@needs_root
def test_users_are_stored_apart(host):
    busy = worker(host, user="daemon")
    other = host.start("shop", build("idle.c"), user=NOBODY)
    for target, process in (("daemon/shop", busy), ("nobody/shop", other)):
        host.await_stored(target, process.pid, 1)
        process.popen.kill()
        host.await_ending(target)
    assert [bool(host.daemon.profile(target=target, seconds=600).total("work"))
            for target in ("shop", "daemon/shop", "nobody/shop")] == [True, True, False]
