"""A supervised program's descendants, and the kinds of profile that need the library."""

import os
import re
import signal

import pytest

from harness import (BUILD, NOBODY, PPROFD, ROOT, Profile, build, free_port, needs_root, resources,
                     run, wait_until)
from harness.supervised import named

LARGE = 300 << 10


def read(path):
    return Profile(path.read_bytes(), full=True)


def record(workdir, kind, program, *orders, flags=()):
    result = run(PPROFD, "run", "--output", workdir / kind, "--profile", kind, *flags, program,
                 input="".join(f"{order}\n" for order in orders))
    return read(workdir / kind), result


def build_profile(launch, *command, user=None):
    """Returns the profile, and the CPU time that the kernel reports for the same processes."""
    script = '"$@" >&2 && times'
    host = launch.plain(PPROFD, "run", "--output", "cpu", "bash", "-c", script, "bash", *command,
                        user=user, env={"LC_ALL": "C"})
    assert host.wait(timeout=1200) == 0
    kernel_ns = sum(1e9 * (60 * int(minutes) + float(seconds))
                    for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", host.stdout))
    return read(launch.directory / "cpu"), kernel_ns


def assert_holds_the_build(profile, kernel_ns):
    assert 0.95 * kernel_ns <= profile.total() <= 1.05 * kernel_ns, profile.describe()
    compiler_ns = profile.total(thread="cc1")
    assert profile.total(thread="cc1", where=lambda sample: sample.whole) > 0.8 * compiler_ns > 0


@pytest.mark.parametrize("user", [None, pytest.param(NOBODY, marks=needs_root)])
@pytest.mark.slow_with(user="nobody")
def test_parallel_build(launch, workdir, user):
    run("cp", "-r", "--parents", "collector/base", workdir, cwd=ROOT)
    run("chmod", "-R", "a+rwX", workdir / "collector")
    objects = [f"collector/base/{path.stem}.o" for path in ROOT.glob("collector/base/*.c")]
    assert_holds_the_build(*build_profile(
        launch, "make", "-j4", "CC=gcc", "CFLAGS=-O2 -g -D_GNU_SOURCE -I.", *objects, user=user))


@pytest.mark.slow
def test_parallel_build_of_this_project(launch, workdir):
    run("make", "-C", BUILD, "distdir", f"distdir={os.path.relpath(workdir / 'source', BUILD)}")
    run("source/configure", cwd=workdir)
    assert_holds_the_build(*build_profile(launch, "make", "-j4"))


def test_program_has_no_thread_or_descriptor_of_ours(launch):
    bare, host = launch.plain(build("attached.c")), launch.run(
        build("attached.c"), flags=["--supervise", "--heap", "--locks"])
    for process in bare, host:
        process.order("work 100")
    assert host.profile(**{"from": "-1m"}).total("main", "work")
    assert len(resources.threads(host.obeying_pid)) == 1
    assert sorted(os.listdir(f"/proc/{host.obeying_pid}/fd")) == \
        sorted(os.listdir(f"/proc/{bare.pid}/fd"))


def test_heap_is_what_was_live_at_the_peak(workdir):
    profile, result = record(workdir, "heap", build("heap/blocks.c", "-fno-builtin"),
                             "keep_large 200", "release", "keep_small 1000",
                             flags=["--heap-rate", 1])
    assert profile.total("keep_large", type="inuse_space") == 200 * LARGE, profile.describe()
    assert profile.total("keep_small", type="inuse_space") == 0
    assert re.match(r"pprofd: wrote \S+: 58.\d MiB live at the peak\n.* keep_large\n",
                    result.stderr)


def test_allocs(workdir):
    profile, _ = record(workdir, "allocs", build("heap/blocks.c", "-fno-builtin"),
                        "churn_large 100", flags=["--heap-rate", 1])
    assert profile.total("churn_large", type="alloc_space") == 100 * LARGE


@pytest.mark.parametrize("kind, function", [("block", "waiter"), ("mutex", "holder")])
def test_locks(workdir, kind, function):
    profile, _ = record(workdir, kind, build("contention.c"), "contend 0")
    assert profile.total(function) > 0, profile.describe()


def test_threadcreate(workdir):
    profile, _ = record(workdir, "threadcreate", build("attached.c"), "sleepers 3")
    assert profile.total("add_sleepers") == 3


@pytest.mark.parametrize("ending", ["exit", "terminate"])
def test_daemon_is_served_until_it_ends(launch, workdir, ending):
    """The pipe to `cat` closes only if nothing of ours keeps it."""
    address = f"127.0.0.1:{free_port()}"
    daemon = f'exec 3<&0; setsid -f {build("attached.c")} <&3 >&4 2>&4; exit 6'
    host = launch.plain(
        "bash", "-c", 'set -o pipefail; exec 4>&1; "$@" 2>&1 | cat >&2', "bash", PPROFD, "run",
        "--listen", address, "--output", "cpu", "sh", "-c", daemon, address=address)
    assert host.wait() == 6 and "wrote cpu" in host.stderr
    host.order("work 200")
    assert host.profile(**{"from": "-1m"}).total("main", "work", pid=host.obeying_pid)
    if ending == "exit":
        host.send("quit 0")
    else:
        os.kill(named(host, "pprofd-gather"), signal.SIGTERM)
        wait_until(lambda: host.family() == [host.obeying_pid], "the gatherer to end")
        host.order("work 50")
        host.send("quit 0")
    wait_until(lambda: not host.family(), "all to end")


@needs_root
def test_static_child(workdir):
    program = build("attached.c", "-static", "-DSTATIC", name="static")
    run(PPROFD, "run", "--output", workdir / "cpu", "sh", "-c", f"{program}; :", input="work 500\n")
    assert read(workdir / "cpu").total("main", "work") > 0.3e9


def test_static_program_where_perf_events_are_forbidden(workdir):
    refuse = build("refuse.c", "-DCALL=SYS_perf_event_open", "-DERROR=EACCES")
    run(refuse, PPROFD, "run", "--output", workdir / "cpu",
        build("attached.c", "-static", "-DSTATIC", name="static"), input="work 300\n")
    profile = read(workdir / "cpu")
    assert profile.total(where=lambda sample: sample.stack[-1].startswith("[")) > 0.28e9
    assert any("perf" in comment for comment in profile.comments)


@needs_root
def test_attach_with_children(launch, workdir):
    shell = launch.plain("sh", "-c", '"$0"; "$0"; :', build("attached.c"))
    shell.order("sleepers 0")
    present = shell.obeying_pid
    address = f"127.0.0.1:{free_port()}"
    profiler = launch.plain(PPROFD, "attach", "--children", "--listen", address, "--output", "cpu",
                            "--seconds", 300, shell.pid, address=address)
    profiler.wait_for_port()
    profiler.get("status")
    shell.order("work 300")
    shell.send("quit 0")
    shell.order("work 300")
    shell.send("quit 0")
    assert profiler.wait() == 0
    profile = read(workdir / "cpu")
    for pid in present, shell.obeying_pid:
        assert profile.total("main", "work", pid=pid) > 0.2e9, profile.describe()
