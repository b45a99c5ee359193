"""A supervised program holds nothing of the profiler but its libraries, and neither of the two
depends on the other to get on."""

import errno
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import (EMBEDDED, NOBODY, PPROFD, PREFIX, SUPERVISED, Profile, build, needs_root,
                     resources, run, wait_until)
from harness.linking import LINK_FLAGS
from harness.runtimes import find_program
from harness.supervised import await_state, named
from test_rates import needs_perf

EVERYTHING = ["--hz", 5000, "--heap", "--heap-rate", 1, "--locks"]
WINDOWED, SNAPSHOTS = ["profile", "wall"], ["threads", "threadcreate", "heap", "mutex", "block"]


@pytest.fixture
def placement():
    return SUPERVISED


def fetch_all(host):
    requests = {route: host.request(route, seconds=0.3) for route in WINDOWED}
    return ({route: host.profile(route) for route in SNAPSHOTS}
            | {route: request.profile() for route, request in requests.items()})


def mapped_files(pid):
    return set(re.findall(r" (/.*)", Path(f"/proc/{pid}/maps").read_text()))


def test_no_thread_descriptor_or_other_library(launch):
    host = launch.run(build("lifecycle.c"), flags=EVERYTHING, user=NOBODY)
    bare = launch.plain(build("lifecycle.c"), user=NOBODY)
    ours = {f"{PREFIX}/lib/libpprofd{kind}.so" for kind in ("", "-heap", "-locks")}
    for step in "threads 3", "fork", "exec":
        for process in host, bare:
            process.order(step)
            process.order("work 30")
        assert fetch_all(host)["threads"].select("main", pid=host.obeying_pid)
        pid, bare_pid = host.obeying_pid, bare.obeying_pid
        assert resources.threads(pid) == [str(pid)]
        assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]
        assert mapped_files(pid) - mapped_files(bare_pid) == {
            *map(os.path.realpath, ours), "/memfd:pprofd (deleted)"}


@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14"])
def test_python_does_not_warn_at_fork(launch, version):
    """The second fork, with a thread of the program's own, shows that a warning would be seen."""
    script = """if True:
        import os, threading, warnings
        def warnings_at_fork():
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                os.fork() or os._exit(0)
            return len(caught)
        print("ready", flush=True)
        input()
        alone = warnings_at_fork()
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        print(alone, warnings_at_fork())"""
    host = launch.run(find_program(f"python{version}"), "-c", script, flags=["--heap", "--locks"])
    host.wait_for_output("ready")
    wait_until(lambda: fetch_all(host)["threads"].select("<module>"), "Python's frames")
    host.send("")
    assert (host.wait(), host.stdout) == (0, "ready\n0 1\n")


def start_with_a_past(launch):
    host = launch.run(build("lifecycle.c"), flags=EVERYTHING, user=NOBODY)
    host.order("work 200")
    return host, host.order("keep")


def assert_served(host, kept_bytes, *stack):
    """Every profile is whole, with the main thread in `stack`."""
    host.profile("threads")  # so that the windows need no time for its inlined frames
    profiles = fetch_all(host)
    assert profiles["threads"].total(*stack) == 1, profiles["threads"].describe()
    wall = profiles["wall"]
    assert wall.total(*stack) == pytest.approx(0.3e9, rel=0.05), wall.describe()
    assert profiles["heap"].total("main", "keep") == kept_bytes
    assert not any("did not answer" in str(profile.comments) for profile in profiles.values())
    assert host.profile(**{"from": "-5m"}).total("main", "work") >= 0.17e9


def test_stopped_program_is_served(launch):
    host, kept_bytes = start_with_a_past(launch)
    await_state(host.pid, "S")
    os.kill(host.pid, signal.SIGSTOP)
    await_state(host.pid, "T")
    assert_served(host, kept_bytes, "main", "read_line")
    os.kill(host.pid, signal.SIGCONT)
    host.send("quit 3")
    assert host.wait() == 3


def test_program_that_is_stuck_in_its_allocator_is_served(launch):
    host, kept_bytes = start_with_a_past(launch)
    host.send("jam")

    def is_stuck():
        """The second thread is caught in either malloc or free."""
        threads = host.profile("threads")
        return (threads.select("jam_allocator", "malloc_stats", state="blocked in write")
                and threads.select("allocate_for_ever", "allocate", state="blocked in futex"))

    wait_until(is_stuck, "one thread to hold the arena's lock, and one to wait for it")
    assert_served(host, kept_bytes, "main", "jam_allocator")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_program_runs_on_without_its_gatherer(launch, number):
    """If each step waited out its limit for the gatherer, the orders would time out."""
    host = launch.run(build("lifecycle.c"), flags=EVERYTHING, user=NOBODY)
    request = host.begin(seconds=600)
    host.order("work 100")
    gatherer = host.gatherer_pid
    os.kill(gatherer, number)
    for _ in range(2):
        assert host.order("children 150") == 150
        for order in "libraries 150", "threads 50", "work 100", "exec":
            assert host.order(order) == 0
    request.connection.close()
    if number == signal.SIGSTOP:
        os.kill(gatherer, signal.SIGCONT)
        host.order("exec")
        host.send("work 60000")
        wait_until(lambda: host.profile(seconds=0.3).select("main", "work"), "samples again")
        os.kill(gatherer, signal.SIGSTOP)
        os.kill(host.pid, signal.SIGTERM)
        assert host.wait() == -signal.SIGTERM
    else:
        host.send("quit 3")
        assert host.wait() == 3


@pytest.mark.parametrize("linking", [[], ["-static"]], ids=["seen", "unseen"])
@pytest.mark.parametrize("call", ["memfd_create", "getsockopt"])
def test_filter_that_kills_for_joining_is_respected(launch, call, linking):
    forbid = build("refuse.c", f"-DCALL=SYS_{call}", "-DACTION=SECCOMP_RET_KILL_PROCESS", *linking)
    host = launch.run(build("refuse.c"), forbid, build("lifecycle.c"), wait=False)
    assert host.order("children 4") == 4
    host.order("work 200")
    assert host.profile(**{"from": "-5m"}).total(pid=host.pid) > 0.15e9


def test_profile_of_many_pieces_is_written_whole(launch, workdir):
    host = launch.run(build("labelled.c", *LINK_FLAGS), "heap", 0,
                      flags=["--heap", "--heap-rate", 1], user=NOBODY)
    host.order("scatter 3000")
    assert host.order("write 0") == 0
    written = (workdir / "heap").read_bytes()
    assert len(written) > 65536
    assert Profile(written).total("main", "scatter") == 3000 * 100
    wait_until(lambda: resources.threads(host.pid) == [str(host.pid)], "one thread")
    assert sorted(os.listdir(f"/proc/{host.pid}/fd")) == ["0", "1", "2"]


def test_child_may_write_once_the_first_process_has_ended(launch, workdir):
    os.mkfifo(workdir / "release")
    program = build("labelled.c", *LINK_FLAGS)
    host = launch.run("sh", "-c", f"exec 3<&0; {program} profile 0 <&3 & read line <release")
    assert host.order("write 0") == -errno.ENOTSUP
    heir = host.obeying_pid
    (workdir / "release").write_text("\n")
    assert host.wait() == 0
    host.send("threads")
    wait_until(lambda: host.profile(seconds=1.1).select("search", pid=heir), "it to work")
    host.send("write 0")
    wait_until(lambda: host.stdout.count("done") == 3, "it to write")
    assert host.stdout.endswith(" 0\n")
    assert Profile((workdir / "profile").read_bytes()).select("search")


def test_writing_ends_when_the_gatherer_is_killed(launch):
    host = launch.run(build("labelled.c", *LINK_FLAGS), "profile", 3600_000, flags=["--history", 0])
    host.order("write_on_a_thread 0")
    wait_until(lambda: host.metrics()["pprofd_sampling_hz"] > 0, "the window to open")
    os.kill(host.gatherer_pid, signal.SIGKILL)
    assert host.order("stop_and_join") == -errno.ECANCELED


@needs_perf
def test_stop_keeps_the_handler_while_a_stopped_gatherer_has_events(launch):
    host = launch.run(build("labelled.c", *LINK_FLAGS), user=NOBODY)
    request = host.begin(seconds=600, hz=5000)
    host.order("work 300")
    gatherer = host.gatherer_pid
    os.kill(gatherer, signal.SIGSTOP)
    await_state(gatherer, "T")
    assert host.order("stop") in (0, -errno.EBUSY)  # a starved gatherer may have had none
    assert host.order("work 50") == 0
    os.kill(gatherer, signal.SIGCONT)
    request.connection.close()


def test_rules_that_one_process_needed_serve_the_next(launch):
    """With no history there are no CPU samples, which may fall in any function."""
    host = launch.run(build("lifecycle.c"), flags=["--heap", "--heap-rate", 1, "--history", 0])

    def rules_learned_for(children):
        host.order(f"children {children}")
        assert all(sample.whole for sample in host.profile("allocs").select("allocate"))
        return host.metrics()["pprofd_unwind_rules_learned_total"]

    first = rules_learned_for(10)
    assert rules_learned_for(30) - first < first / 2


@pytest.mark.parametrize("placement", [EMBEDDED, SUPERVISED])
def test_open_delta_is_answered_when_the_program_ends(launch):
    host = launch.run(build("lifecycle.c"))
    host.order("threads 2")
    request = host.begin("threadcreate", seconds=600)
    host.profile("threadcreate")  # by now, the delta has its baseline
    host.order("threads 3")
    host.send("quit 0")
    profile = request.profile()
    assert profile.total() == 3, profile.describe()
    assert profile.duration_seconds < 600 and "this profile ends after" in str(profile.comments)


@pytest.mark.parametrize("call, error, missing", [("pidfd_open", "ENOSYS", "pidfd_open"),
                                                  ("madvise", "EINVAL", "MADV_WIPEONFORK")])
def test_what_the_kernel_lacks_is_named_before_the_program_starts(workdir, call, error, missing):
    refuse = build("refuse.c", f"-DCALL=SYS_{call}", f"-DERROR={error}")
    result = run(refuse, PPROFD, "run", "--output", workdir / "cpu", "--", "echo", "ran",
                 check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"need {missing}, which" in result.stderr


@needs_root
def test_parent_whose_fork_went_unanswered_still_waits_as_it_ends(launch):
    """Its stacks cannot be finished unless a starved gatherer gets to read its mappings."""
    host = launch.run("sh", "-c", 'read go; "$0"; echo ended',
                      build("heap/blocks.c", "-fno-builtin"), flags=["--heap", "--heap-rate", 1])
    with resources.thread_stopped(named(host, "pprofd-gather"), "pprofd-gather"):
        began = time.monotonic()
        host.send("go\ndaemonize 100")
        host.wait_for(lambda: "ended" in host.stdout, "the parent to end")
        assert time.monotonic() - began >= 0.5
