"""The wall profile gives each thread its elapsed time, under the function where it spent it."""

import os
import resource
import signal
import time

import pytest

from harness import (NOBODY, build, go_pprof, machine, needs_root, resources, run, servers,
                     wait_until)

pytestmark = pytest.mark.both_placements

BUILDS = {
    "gcc": ("gcc", "-fomit-frame-pointer"),
    "gcc_frame_pointers": ("gcc", "-fno-omit-frame-pointer", "-fstack-clash-protection",
                           "-fstack-protector-strong"),
    "gcc_unoptimized": ("gcc", "-O0"),
    "clang_frame_pointers": ("clang", "-fno-omit-frame-pointer"),
}

# Each thread's own frames below waiter_thread, and the system call that it is blocked in.
SLEEPERS = {
    "sleeps": (["sleeps"], "clock_nanosleep"),
    "polls": (["polls"], "poll"),
    "epolls": (["epolls"], "epoll"),
    "reads": (["reads"], "read"),
    "locks": (["locks"], "futex"),
    "littered": (["littered", "littered_frame"], "read"),
    "grown": (["grown", "grown_frame"], "read"),
    "realigned": (["realigned", "realigned_frame"], "read"),
    "large": (["large"], "read"),
    "handles": (["handles", "handler"], "read"),
}


def waiters(launch, *names, toolchain="gcc", user=NOBODY):
    compiler, *options = BUILDS[toolchain]
    program = build("waiters.c", "-fno-optimize-sibling-calls", *options, compiler=compiler)
    return launch.run(program, *names, user=user)


def start(host, names, command="start"):
    """Returns once each thread has been seen to spin or, if it sleeps, to sleep."""
    result = host.order(command)

    def in_place():
        profile = host.profile("threads")
        return all(profile.total(thread=name, where=lambda sample: (
            name == "spins" or sample.labels["state"].startswith("blocked in ")))
            == list(names).count(name) for name in names)

    wait_until(in_place, "the threads")
    return result


def own_frames(sample):
    return [frame.name for frame in sample.frames
            if not frame.inlined and frame.mapping and frame.mapping.filename.endswith("waiters")]


def window_share(profile, *names, **conditions):
    return profile.total(*names, **conditions) / (profile.duration_seconds * 1e9)


@pytest.mark.always_both(toolchain="gcc")
@pytest.mark.parametrize("toolchain", BUILDS)
def test_each_thread_gets_its_time_under_its_function(launch, toolchain):
    if machine.processor == "armv7l" and toolchain.startswith("clang"):
        pytest.skip("a wait does not reveal r11, which Clang's ARM code needs under alloca")
    names = [*SLEEPERS, "spins", "coroutine"]
    host = waiters(launch, *names, toolchain=toolchain)
    start(host, names)
    profile = host.profile("wall", seconds=1.5)
    assert profile.types == [("samples", "count"), ("wall", "nanoseconds")]
    expected = {name: ["waiter_thread", *frames] for name, (frames, _) in SLEEPERS.items()}
    for name, frames in {**expected, "coroutine": ["reads"]}.items():
        right = window_share(profile, thread=name,
                             where=lambda sample: sample.whole and own_frames(sample) == frames)
        assert right == pytest.approx(1, abs=0.05), profile.describe(thread=name)
    for name, (_, call) in SLEEPERS.items():
        calls = {sample.labels["state"] for sample in profile.select(thread=name)}
        calls -= {"running", "runnable", "blocked"}
        assert calls and all(state.startswith("blocked in ") and call in state
                             for state in calls), name
    assert all(window_share(profile, thread=name, state="blocked") < 0.05 for name in names)
    assert window_share(profile, "spins") == pytest.approx(1, abs=0.05), profile.describe()
    assert not profile.select("spins", where=lambda sample: "blocked in" in sample.labels["state"])
    assert not any(name.startswith("pprofd") for name in profile.label_values("thread"))
    assert host.popen.poll() is None and "FAIL" not in host.stderr, "a system call was interrupted"


def test_code_with_frame_pointers_and_no_tables(launch):
    program = build("waiters.c", "-g0", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls",
                    "-fno-asynchronous-unwind-tables")
    host = launch.run(program, "reads", "locks")
    start(host, ["reads", "locks"])
    profile = host.profile("wall", seconds=0.5)
    for name in ("reads", "locks"):
        assert window_share(profile, "waiter_thread", name) > 0.95, profile.describe()


# Waiting for a CPU is shared out among stacks only roughly, so this one must hardly ever wait.
@pytest.mark.alone
@pytest.mark.parametrize("flags", [[], ["--history", 0]])
def test_one_threads_time_is_divided_as_it_measures_it(launch, flags):
    priority = ["chrt", "--rr", 1]
    if run(*priority, "true", check=False).returncode != 0:
        priority = []
    host = launch.run(*priority, build("waiters.c", "-fno-optimize-sibling-calls"), "alternates",
                      flags=flags)
    start(host, ["alternates"])
    request = host.begin("wall", seconds=4, hz=200)
    before = [host.order(f"phase {i}") for i in range(3)]
    profile = request.profile()
    spent = [host.order(f"phase {i}") - before[i] for i in range(3)]
    for name, microseconds in zip(["phase_sleep", "phase_poll", "phase_spin"], spent):
        assert window_share(profile, name) == pytest.approx(microseconds / sum(spent), abs=0.05), (
            profile.describe(thread="alternates"))


def test_waiting_for_a_cpu_is_told_from_running(launch):
    host = launch.run("taskset", "-c", min(os.sched_getaffinity(0)),
                      build("waiters.c"), "spins", "spins", "spins")
    start(host, ["spins"] * 3)
    began, cpu_before = time.monotonic(), host.cpu_seconds()
    wall = host.profile("wall", seconds=2)
    cpu_seconds = host.cpu_seconds() - cpu_before
    outside_seconds = time.monotonic() - began - 2
    assert window_share(wall, thread="spins") == pytest.approx(3, abs=0.1)
    assert window_share(wall, thread="spins", state="runnable") > 1.9
    running_seconds = wall.total(thread="spins", state="running") / 1e9
    assert cpu_seconds - outside_seconds - 0.2 < running_seconds < cpu_seconds + 0.2


def test_overlapping_windows_each_hold_their_own_length(launch):
    host = waiters(launch, "reads", "sleeps")
    start(host, ["reads", "sleeps"])
    outer = host.begin("wall", seconds=1.5)
    inner = [host.profile("/debug/fgprof", seconds=0.4) for _ in range(2)]
    for profile in (*inner, outer.profile()):
        for name in ("reads", "sleeps"):
            assert window_share(profile, thread=name) == pytest.approx(1, abs=0.05)


def test_thread_that_comes_and_goes_gets_its_lifetime(launch):
    host = waiters(launch)
    request = host.begin("wall", seconds=60)
    lived_us = sum(host.order("brief 1200") for _ in range(2))
    host.popen.stdin.close()  # the window ends with the program
    profile = request.profile()
    assert profile.total("brief_wait") == pytest.approx(lived_us * 1000, rel=0.1), (
        profile.describe())


@pytest.mark.always_both
def test_children_are_covered(launch):
    host = waiters(launch, "reads", toolchain="gcc_frame_pointers")
    child = start(host, ["reads"], "fork")
    profile = host.profile("wall", seconds=1)
    assert window_share(profile, "waiter_thread", "reads", pid=child) == pytest.approx(1, abs=0.05)
    assert window_share(profile, "main", pid=host.pid) == pytest.approx(1, abs=0.05)


def test_window_is_whole_though_a_process_hears_of_it_late(launch):
    host = waiters(launch, "reads", "spins", user=None)
    child = start(host, ["reads", "spins"], "fork")
    machine.kill(child, signal.SIGSTOP)
    request = host.begin("wall", seconds=2)
    time.sleep(0.2)
    machine.kill(child, signal.SIGCONT)
    profile = request.profile()
    for name in ("reads", "spins"):
        assert window_share(profile, name, pid=child) == pytest.approx(1, abs=0.05)


@pytest.mark.embedded_only("a gatherer outside has descriptors of its own")
def test_process_with_no_descriptors_left_says_so(launch):
    host = waiters(launch, "reads", user=None)
    child = start(host, ["reads"], "fork")
    resource.prlimit(child, resource.RLIMIT_NOFILE, (0, 0))
    threads, wall = host.profile("threads"), host.profile("wall", seconds=0.5)
    assert threads.total("waiter_thread", "[unsampled]", thread="reads") == 1
    assert window_share(wall, "waiter_thread", "[unsampled]", thread="reads") > 0.95
    assert all("ulimit -n" in str(profile.comments) for profile in (threads, wall))


def test_process_that_is_not_dumpable_says_so_and_yields_to_signals(launch):
    host = waiters(launch, "reads", "locks", toolchain="gcc_frame_pointers")
    start(host, ["reads", "locks"])
    host.order("hide")
    for route, query in (("wall", {"seconds": 0.5}), ("threads", {})):
        quiet = host.profile(route, **query)
        assert any("signal=1" in comment and "dumpable" in comment for comment in quiet.comments)
        assert quiet.total("waiter_thread", "[unsampled]", thread="reads", state="blocked") == (
            quiet.total(thread="reads")) > 0
    assert window_share(host.profile("wall", seconds=0.5), thread="reads") > 0.95

    loud = host.profile("wall", seconds=2, signal=1)
    assert window_share(loud, "waiter_thread", "reads") > 0.95, loud.describe()
    assert loud.total("reads", state="blocked in read") > 0

    def all_have_answered():
        dump = host.get("threads", debug=2, signal=1).text
        return f'held by thread {host.pid} "waiters"' in dump and "\t[unsampled]" not in dump

    wait_until(all_have_answered, "a dump in which every thread got a CPU in time")


def test_go_tool_pprof_can_focus_on_a_state(launch):
    host = waiters(launch, "reads", "polls")
    start(host, ["reads", "polls"])
    top = go_pprof("-top", "-tagfocus=state=poll", host.url("wall?seconds=1")).stdout
    assert " polls" in top and " reads" not in top


@needs_root
def test_memcached_after_setuid(launch):
    host = servers.memcached(launch).host
    wait_until(lambda: resources.status(host.pid, "Uid") != "0", "it to change user")
    if not launch.supervised:
        wait_until(lambda: "signal=1" in str(host.profile("threads").comments), "the advice")
    profile = host.profile("wall", seconds=1, signal=1)
    assert profile.share("event_base_loop", "epoll_wait") > 0.3, profile.describe()
    assert profile.share(where=lambda sample: sample.whole) > 0.9, profile.describe()
