"""A program and its descendants are one service, at one address."""

import contextlib
import os
import re
import signal
import socket
import time

import pytest

from harness import NOBODY, build, needs_root, resources, wait_until
from harness.machines import machine
from harness.process import cpu_seconds

WAYS_TO_START = ["forked", "forked_without_cleanup", "executed", "spawned"]


@pytest.fixture
def leader(launch):
    return launch.run(build("family.c"), user=NOBODY)


def wait_for_workers(host, pids, **query):
    """Waits for a profile of whole stacks in which exactly these processes work."""
    def shown():
        profile = host.profile(seconds=0.5, **query)
        print(profile.describe())
        return ({sample.labels["pid"] for sample in profile.select("steady_work")} == set(pids)
                and profile.whole_share() == 1)

    wait_until(shown, f"a profile of {pids}")


def wait_for_successor(host):
    host.wait_for(host.is_serving, "a process to serve again")


def assert_port_is_free(host):
    wait_until(lambda: not host.family(), "the family to end")
    with socket.create_server(("127.0.0.1", host.port)):
        pass


def test_children_appear_with_their_pids(leader):
    leader.order("work")
    children = [leader.order(way) for way in WAYS_TO_START]
    wait_for_workers(leader, [leader.pid, *children])
    assert leader.metrics()["pprofd_processes"] == 1 + len(children)
    wait_for_workers(leader, children[:1], pid=children[0])
    assert len(leader.stderr.splitlines()) == 1, "only the URL is printed, and once"


@pytest.mark.parametrize("way", WAYS_TO_START)
def test_child_that_lives_200_ms_appears(leader, way):
    request = leader.begin(seconds=600)
    child = leader.order(f"{way} 200")
    leader.order("leave")  # which ends the window
    profile = request.profile()
    used = float(re.search(rf"used {child} (.*)", leader.stdout)[1])
    assert profile.total("brief_work", pid=child) / 1e9 == pytest.approx(used, rel=0.25), (
        profile.describe())


def test_endpoint_survives_daemonizing(leader):
    leader.order("daemonize")
    assert leader.wait() == 0
    leader.order("work")
    child = leader.order("forked")
    wait_for_successor(leader)
    wait_for_workers(leader, [leader.obeying_pid, child])
    os.kill(child, signal.SIGKILL)
    leader.order("leave")
    assert_port_is_free(leader)


def test_unix_socket_survives_daemonizing(launch, workdir):
    host = launch.run(build("family.c"), address=f"unix:{workdir}/socket", user=NOBODY)
    host.order("daemonize")
    assert host.wait() == 0
    host.order("work")
    wait_for_successor(host)
    wait_for_workers(host, [host.obeying_pid])
    assert (workdir / "socket").stat().st_mode & 0o077 == 0, "the daemon's umask is 0"


@pytest.mark.parametrize("way", ["forked", "executed"])
@pytest.mark.parametrize("end", ["leave", "kill"])
def test_survivors_carry_on_without_the_leader(leader, way, end):
    children = [leader.order(way) for _ in range(3)]
    wait_for_workers(leader, children)
    if end == "kill":
        leader.popen.kill()
    else:
        leader.order("leave")
    assert leader.wait() == (-signal.SIGKILL if end == "kill" else 0)
    wait_for_successor(leader)
    wait_for_workers(leader, children)
    for child in children:
        os.kill(child, signal.SIGKILL)
    assert_port_is_free(leader)


@pytest.mark.parametrize("child_count", [0, 2])
def test_endpoint_survives_the_leader_executing(leader, child_count):
    children = [leader.order("forked") for _ in range(child_count)]
    leader.order("execute_self")
    leader.order("work")
    wait_for_successor(leader)
    wait_for_workers(leader, [leader.pid, *children])
    assert len(leader.stderr.splitlines()) == 1, leader.stderr


def test_shell_wrapper_is_part_of_the_family(launch):
    host = launch.run("sh", "-c", '/bin/true; "$0"; exit 3', build("family.c"), user=NOBODY)
    host.order("work")
    wait_for_workers(host, [host.obeying_pid])
    host.order("leave")
    assert host.wait() == 3
    assert_port_is_free(host)


@needs_root
def test_member_may_change_user(launch):
    host = launch.run(build("family.c"))
    wait_for_workers(host, [host.order("unprivileged")])


@needs_root
@pytest.mark.parametrize("steps", [["change_user"], ["change_user", "daemonize"],
                                   ["daemonize", "change_user"]], ids="-".join)
def test_endpoint_survives_a_change_of_user(launch, steps):
    host = launch.run(build("family.c"))
    for step in steps:
        host.order(step)
    host.order("work")
    children = [host.order("forked"), host.order("executed")]
    wait_for_successor(host)
    wait_for_workers(host, [host.obeying_pid, *children])


@needs_root
@pytest.mark.parametrize("way", ["forked_into_jail", "executed_into_jail", "pivoted_into_jail"])
@pytest.mark.parametrize("end", ["leave", "kill"])
def test_chrooted_child_inherits_the_port_and_the_token(launch, workdir, way, end):
    (workdir / "jail").mkdir()
    (workdir / "token").write_text("open-sesame\n")
    (workdir / "token").chmod(0o600)
    host = launch.run(build("family.c"), flags=["--token-file", workdir / "token"])
    headers = {"Authorization": "Bearer open-sesame"}
    child = host.order(way)
    wait_for_workers(host, [child], headers=headers)
    if end == "kill":
        host.popen.kill()
    else:
        host.order("leave")
    host.wait()
    wait_for_successor(host)
    wait_for_workers(host, [child], headers=headers)
    assert host.get("cmdline").status == 401


def test_stray_datagrams_do_not_stop_a_parked_profiler(leader):
    leader.order("unshare_among_strays 100")
    assert len(leader.stderr.splitlines()) == 1, leader.stderr
    leader.order("work")
    wait_for_workers(leader, [leader.pid])


@pytest.mark.skipif(machine.emulated, reason="the test's tracer is on another machine")
@pytest.mark.parametrize("both", [False, True], ids=["web", "web_and_collector"])
def test_profiler_that_was_too_late_to_step_aside_carries_on(leader, both):
    leader.metrics()
    with resources.thread_stopped(leader.pid, "pprofd-web"), contextlib.ExitStack() as later:
        leader.send("try_unshare")
        if both:
            time.sleep(0.5)  # so that the collector has taken the call
            later.enter_context(resources.thread_stopped(leader.pid, "pprofd-collect"))
        leader.wait_for(lambda: f"done {leader.pid} -1" in leader.stdout, "the call to fail")
    leader.order("work")
    wait_for_workers(leader, [leader.pid])
    assert leader.metrics()["pprofd_http_connections"] > 0


def test_children_that_end_while_the_leader_is_stopped_lose_nothing(launch):
    script = 'read go; "$0" 1200; "$0" 1200; "$0" 100; echo finished; read go'
    host = launch.run("sh", "-c", f"exec 3<&0; ({script}) <&3 & wait", build("family.c"))
    wait_until(lambda: host.metrics()["pprofd_processes"] == 2, "the subshell to join")
    os.kill(host.pid, signal.SIGSTOP)
    host.send("go")
    host.wait_for_output("finished")
    os.kill(host.pid, signal.SIGCONT)
    profile = host.profile(**{"from": "-5m"})
    used = re.findall(r"used (\d+) (.*)", host.stdout)
    assert len(used) == 3
    for pid, seconds in used:
        assert profile.total(pid=int(pid)) / 1e9 >= float(seconds) - 0.05, profile.describe()


def test_stopped_member_does_not_hold_up_the_leader(leader):
    stopped, other = leader.order("forked"), leader.order("executed")
    wait_for_workers(leader, [stopped, other])
    os.kill(stopped, signal.SIGSTOP)
    wait_for_workers(leader, [other], timeout=5)  # `go tool pprof` would wait as long
    leader.metrics(timeout=5)
    os.kill(stopped, signal.SIGCONT)
    wait_for_workers(leader, [stopped, other])


def test_child_stopped_from_birth_has_its_whole_wall_time(leader):
    child = leader.order("forked_and_stopped")
    request = leader.begin("wall", seconds=2)
    time.sleep(0.3)
    os.kill(child, signal.SIGCONT)
    assert request.profile().total(pid=child) / 2e9 == pytest.approx(1, abs=0.05)


def test_stopped_leader_does_not_hold_up_its_family(leader):
    leader.order("work")
    member = leader.order("forked")
    wait_for_workers(leader, [leader.pid, member])
    os.kill(leader.pid, signal.SIGSTOP)
    before = cpu_seconds(member)
    wait_until(lambda: cpu_seconds(member) > before + 0.5, "the member to work on")
    os.kill(leader.pid, signal.SIGCONT)
    wait_for_workers(leader, [leader.pid, member])


def test_leader_forks_and_ends_after_its_first_member_has_gone(leader):
    first, second = leader.order("forked"), leader.order("forked")
    wait_for_workers(leader, [first, second])
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: leader.metrics()["pprofd_processes"] == 2, "the member to be forgotten")
    leader.order("forked 50")
    leader.order("leave 5")
    assert leader.wait() == 5


def test_member_killed_during_a_profile_is_forgotten(leader):
    killed, other = leader.order("forked"), leader.order("forked")
    wait_for_workers(leader, [killed, other])
    request = leader.begin(seconds=1)
    os.kill(killed, signal.SIGKILL)
    assert request.profile().total("steady_work", pid=other) > 0
    wait_until(lambda: leader.metrics()["pprofd_processes"] == 2, "the member to be forgotten")


@pytest.mark.parametrize("end", ["leave", "kill"])
def test_port_is_free_when_the_program_ends(leader, end):
    leader.begin(seconds=30)
    if end == "kill":
        leader.popen.kill()
    else:
        leader.order("leave 5")
    assert leader.wait(20) == (-signal.SIGKILL if end == "kill" else 5)
    assert_port_is_free(leader)


def test_stranger_on_the_same_address_does_not_join(launch, leader):
    leader.order("work")
    stranger = launch.preload(build("family.c"), address=leader.address, user=NOBODY)
    stranger.order("work")
    wait_for_workers(leader, [leader.pid])
    assert "in use" in stranger.stderr
