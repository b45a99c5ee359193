"""Thread dumps, and the profile of where threads were started."""

import re

import pytest

from harness import NOBODY, build, needs_root, run, servers, wait_until
from harness.hosts import HOSTS, check_host

pytestmark = pytest.mark.both_placements


def sections(dump):
    """The text of each thread, by name."""
    return {match[1]: match[0] for match in re.finditer(r'^thread \d+ "(.*?)" \[(?:.+\n)+', dump,
                                                        re.MULTILINE)}


@pytest.mark.always_both(kind="normal")
@pytest.mark.parametrize("kind", ["normal", "recursive", "robust", "shared"])
def test_deadlock_is_reported_as_a_cycle_with_both_stacks(launch, kind):
    host = launch.run(build("deadlock.c", "-fno-omit-frame-pointer"), kind, user=NOBODY)

    def settled():
        dump = host.get("threads", debug=2).text
        return (dump.count("[blocked in futex") == 4 and dump.count("\nwaits for") == 3
                and "Time ran out" not in dump and dump)

    dump = wait_until(settled, "three threads to wait for a mutex")
    assert "deadlock: a cycle of 2 threads" in dump
    for name, owner in (("transfer", "audit"), ("audit", "transfer")):
        text = sections(dump)[name]
        assert "deadlocked]" in text and re.search(rf'held by thread \d+ "{owner}"', text)
        assert re.search(rf"\t{name}\t\S*deadlock.c:\d+\n", text)
    assert dump.count("deadlocked]") == 2, "the main thread waits, but is not in the cycle"
    assert host.profile("goroutine").total() == 4
    brief = host.get("threads", debug=2, stacks=0).text
    assert "deadlock: a cycle of 2" in brief and brief.count("\nwaits for") == 3
    assert "\t0x" in dump and "\t0x" not in brief


@pytest.mark.always_both
def test_running_thread_shows_its_stack_and_its_time(launch):
    host = launch.run(build("waiters.c"), "spins", "polls", flags=["--history", 0])
    host.order("start")

    def spinning():
        threads = sections(host.get("threads", debug=2).text)
        text = threads.get("spins", "")
        return ("polls" in threads and "\tspins\t" in text
                and float(re.search(r"CPU time (\S+) s", text)[1]) > 0.1 and text)

    assert re.search(r"\[runn(ing|able)\]", wait_until(spinning, "the spinning thread's stack"))
    for _ in range(50):
        assert host.profile("threads").total() == 3
    assert host.popen.poll() is None, "a system call was interrupted"


@pytest.mark.always_both
def test_threadcreate_counts_each_place(launch):
    host = launch.run(build("waiters.c"), "reads", "locks")
    host.order("start")
    child = host.order("fork")
    for _ in range(5):
        host.order("brief 0")
    wait_until(lambda: host.profile("threadcreate").total() == 9, "every thread to be counted")
    profile = host.profile("threadcreate")
    assert profile.total("main", "run_brief_thread") == 5
    assert profile.total("start_waiters", pid=host.pid) == 2
    assert profile.total("start_waiters", pid=child) == 2


def stacks_by_eu_stack(pid):
    """Each thread's program counter and return addresses. Nothing, if the process has ended."""
    text = run("eu-stack", "-q", "-n", 0, "-p", pid, check=False).stdout
    return {int(tid): [int(address, 16) for address in re.findall(r"0x(\w+)", frames)]
            for tid, frames in re.findall(r"TID (\d+):\n((?:#.*\n)+)", text)}


def stacks_by_dump(host, pid):
    """The same, with None for a stack that says it is incomplete."""
    dump = host.get("threads", debug=2, pid=pid).text
    return {int(tid): None if "\t[" in frames else [
        int(address, 16) for address, name in re.findall(r"0x(\w+)\t(.*)", frames)
        if "(inlined)" not in name
    ] for tid, frames in re.findall(r"^thread (\d+) .*\n((?:.+\n)+)", dump, re.MULTILINE)}


def is_same_stack(ours, theirs):
    """A profile has a caller's address within its call, one before the return address."""
    return ours and len(ours) == len(theirs) and {b - a for a, b in zip(ours, theirs)} <= {0, 1}


@needs_root
@pytest.mark.parametrize("start", [servers.redis, servers.nginx, servers.postgresql])
def test_idle_server_agrees_with_eu_stack(launch, start):
    host = start(launch).host
    agreed = set()

    def all_agree():
        """A server wakes now and then, so each process must be caught idle by both tools."""
        family = set(host.family())
        for pid in family - agreed:
            ours, theirs = stacks_by_dump(host, pid), stacks_by_eu_stack(pid)
            print(pid, ours, theirs)
            profilers = len(theirs) - len(ours)
            if ours and profilers in ([0] if launch.supervised else [1, 2]) and all(
                    is_same_stack(stack, theirs.get(tid, [])) for tid, stack in ours.items()):
                agreed.add(pid)
        return family <= agreed and family == host.profile("threads").label_values("pid")

    wait_until(all_agree, "every process to agree", timeout=60)


QUICK_HOSTS = {"altstack", "blocked_signals", "cancel_async", "coroutines", "exec_busy",
               "fork_storm", "main_exits", "no_eintr", "stack_guards", "thread_churn"}


@pytest.mark.parametrize("name", [
    pytest.param(*host.values,
                 marks=[*host.marks, *[pytest.mark.slow] * (host.values[0] not in QUICK_HOSTS)])
    for host in HOSTS])
def test_host_survives_wall_profiles_and_dumps(launch, name):
    check_host(launch, name, routes=["wall?seconds=0.3", "threads?debug=2", "threadcreate"])
