"""Processes without the library are followed through fork and exec: by `attach --children`, and by
a supervisor. Their CPU time is in the profile even where no stack can be had."""

import os
import re
import resource
import shutil
import signal

import pytest

from harness import NOBODY, PPROFD, Profile, build, free_port, needs_root, run, servers, wait_until
from harness.attach import attach
from harness.paths import cache_directory
from harness.process import PARANOID, needs_perf_events

pytestmark = needs_perf_events

WORK_NS = 300_000_000
ENDED = "[other children]"
GO_SOURCE = """package main
var sum int
//go:noinline
func add(i int) { sum = sum*31 + i }
//go:noinline
func work() { for i := 0; i < 400_000_000; i++ { add(i) } }
func main() { work() }
"""
OBEYING_GO_SOURCE = """package main
import ("strconv"; "syscall")
func used() int64 { var u syscall.Rusage; syscall.Getrusage(0, &u)
                    return u.Utime.Nano() + u.Stime.Nano() }
//go:noinline
func work(ms int) {
    for end := used() + int64(ms)*1e6; used() < end; { for i := 0; i < 1e6; i++ {} }
}
func main() {
    for line := make([]byte, 64); ; {
        size, _ := syscall.Read(0, line)
        ms, _ := strconv.Atoi(string(line[len("work "):size-1]))
        work(ms)
        syscall.Write(1, []byte("done " + strconv.Itoa(syscall.Getpid()) + " 0\\n"))
    }
}
"""


def dynamic():
    return build("attached.c")


def static():
    return build("attached.c", "-static", "-DSTATIC", name="static")


def working(program):
    return f"echo work {WORK_NS // 1_000_000} | {program} >/dev/null"


def attach_and_settle(launch, pid, *flags):
    profiler = attach(launch, pid, *flags)
    so_far(profiler)  # the port opens before the first process has been looked at
    return profiler


def shell(launch):
    """A shell that runs each line that it is sent."""
    host = launch.plain("sh")
    tell(host, "true")
    return host


def tell(host, line):
    count = host.stdout.count("ready")
    host.send(f"{line}; echo ready")
    host.wait_for(lambda: host.stdout.count("ready") > count, line)


def so_far(profiler):
    return profiler.profile(**{"from": "-5m"})


def whole_run(workdir, *command, under=()):
    """The profile, and the most that the kernel can have charged the program."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(*under, PPROFD, "run", "--output", workdir / "cpu", "--", *command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Profile((workdir / "cpu").read_bytes(), full=True), used * 1e9


def test_attach_follows_future_children_through_exec(launch):
    host = shell(launch)
    profiler = attach_and_settle(launch, host.pid, "--children")
    tell(host, f"{working(dynamic())} & ({working(static())}); wait")
    profile = so_far(profiler)
    for name in ("attached", "static"):
        assert profile.total("main", "work", thread=name) == pytest.approx(WORK_NS, rel=0.2), \
            profile.describe()
    assert profile.whole_share() > 0.9, profile.describe()


def test_attach_follows_a_child_that_outlives_the_first_process(launch, workdir):
    host = shell(launch)
    profiler = attach_and_settle(launch, host.pid, "--children")
    os.mkfifo(workdir / "orders")
    with open(workdir / "orders", "r+b", buffering=0) as orders:
        host.send(f"{dynamic()} <{workdir}/orders & exit")
        host.wait_for(lambda: host.popen.poll() is not None, "the shell to end")
        orders.write(b"work 300\n")
        host.wait_for(lambda: so_far(profiler).total("main", "work") > WORK_NS * 0.8, "its samples")
        orders.write(b"quit 0\n")
        assert profiler.wait() == 0


def test_attach_counts_children_too_short_to_sample(launch):
    host = shell(launch)
    profiler = attach_and_settle(launch, host.pid, "--children")
    tell(host, "for i in $(seq 600); do /bin/true; done; times")
    user, system = re.findall(r"(\d+)m([\d.]+)s", host.stdout)[-2:]
    used_ns = 1e9 * sum(60 * int(minutes) + float(seconds) for minutes, seconds in [user, system])
    profile = so_far(profiler)
    left_out = any("system time is left out" in comment for comment in profile.comments)
    least_ns = 1e9 * float(user[1]) if left_out else used_ns
    assert 0.9 * least_ns - 50e6 < profile.total() - profile.total(pid=host.pid) < used_ns + 50e6
    assert profile.total(ENDED), profile.describe()


def test_earlier_time_of_children_is_in_no_profile(launch):
    host = shell(launch)
    tell(host, f"{working(dynamic())}; (echo work 300; exec sleep 1) | {dynamic()} & sleep 0")
    host.wait_for(lambda: "done" in host.stdout, "the work")
    profiler = attach_and_settle(launch, host.pid, "--children")
    tell(host, "wait")
    assert so_far(profiler).total() < WORK_NS / 3, so_far(profiler).describe()


@pytest.mark.parametrize("busy", [False, True])
def test_attach_says_when_children_were_busy(launch, busy):
    host = shell(launch)
    profiler = attach_and_settle(launch, host.pid)
    request = profiler.begin(seconds=60)
    tell(host, working(dynamic()) if busy else "sleep 0.6")
    profiler.popen.terminate()
    profile = request.profile()
    assert any("--children" in comment for comment in profile.comments) == busy
    assert not profile.total("work")


@needs_root
def test_attach_to_the_master_of_nginx(launch):
    server = servers.nginx(launch, flags=["--history", 0])
    master = int((launch.directory / "nginx.pid").read_text())
    profiler = attach_and_settle(launch, master, "--children")
    launch.plain(*server.load_command)
    profile = profiler.profile(seconds=2)
    assert profile.label_values("pid") - {master}
    assert profile.whole_share() > 0.9, profile.describe()
    assert profiler.profile("threads").label_values("pid") == set(server.host.family())


@pytest.mark.parametrize("script", ["{}; true", "exec sh -c '{}'", "env -i /bin/sh -c '{}'"])
def test_supervisor_samples_a_static_child(workdir, script):
    profile, used_ns = whole_run(workdir, "sh", "-c", script.format(working(static())))
    assert profile.total("main", "work") > WORK_NS / 2, profile.describe()
    assert 0.85 * WORK_NS < profile.total() < used_ns + 5 * profile.period, profile.describe()


def test_child_of_a_static_program_is_counted_once(workdir):
    (workdir / "orders").write_text("work 300\nexec\n")
    script = f"NEXT={dynamic()} exec {static()} >/dev/null"
    feed = f"(cat {workdir}/orders; sleep 1; echo work 300) | ({script})"
    profile, used_ns = whole_run(workdir, "sh", "-c", feed)
    for name in ("static", "attached"):
        assert WORK_NS / 2 < profile.total("main", "work", thread=name) < 1.2 * WORK_NS
    assert profile.total() < used_ns + 5 * profile.period, profile.describe()


@pytest.mark.skipif(not shutil.which("go"), reason="there is no Go")
def test_supervisor_samples_go(workdir):
    (workdir / "main.go").write_text(GO_SOURCE)
    run("env", "CGO_ENABLED=0", f"GOCACHE={cache_directory()}/go", "go", "build", "-o", "program",
        "main.go", cwd=workdir, timeout=240)
    profile, _ = whole_run(workdir, "sh", "-c", f"{workdir}/program; true")
    assert profile.total("main.main") > profile.total() / 2, profile.describe()


def test_without_perf_events_the_time_has_a_reason(workdir):
    refuse = build("refuse.c")
    profile, _ = whole_run(workdir, "sh", "-c", f"{working(static())}; {working(dynamic())}",
                           under=[refuse])
    assert profile.total("main", "work") == pytest.approx(WORK_NS, rel=0.2), profile.describe()
    unsampled = profile.total("[not profiled: static]") + profile.total(ENDED)
    assert unsampled == pytest.approx(WORK_NS, rel=0.2), profile.describe()
    assert any("perf_event_paranoid" in comment for comment in profile.comments)


@pytest.mark.skipif(PARANOID != 2, reason="kernel.perf_event_paranoid is not 2")
def test_supervisor_shows_system_time_that_it_cannot_sample(launch):
    host = launch.run(static(), flags=["--supervise"], user=NOBODY)
    used_ns = 1000 * host.order("kernel 600")
    profile = so_far(host)
    assert profile.total("[system time]") == pytest.approx(used_ns, rel=0.2), profile.describe()


@pytest.mark.parametrize("how", ["clone", "aio"])
def test_thread_that_no_wrapper_saw_is_sampled_while_the_others_sleep(launch, how):
    host = launch.run(build("unwrapped.c"), how, flags=["--supervise"], user=NOBODY)

    def is_sampled():
        profile = host.profile(seconds=0.3)
        return profile.total("unwrapped_work") == profile.total() > 0

    wait_until(is_sampled, "a profile that is all that thread's work")
    host.send("")
    assert host.wait() == 0, host.describe()


@pytest.mark.parametrize("mode, status", [("quota", 0), ("sigio", -signal.SIGIO)])
def test_only_the_programs_own_sigio_kills_it(launch, mode, status):
    host = launch.run(build("unwrapped.c"), mode, flags=["--supervise"], wait=False)
    assert host.wait() == status, host.describe()


def test_without_perf_events_such_a_thread_has_a_comment(launch):
    address = f"127.0.0.1:{free_port()}"
    host = launch.plain(build("refuse.c"), PPROFD, "run", "--supervise", "--listen", address, "--",
                        build("unwrapped.c"), address=address)
    host.wait_for_port()
    wait_until(lambda: "that pthread_create did not start" in
               str(host.profile(seconds=0.3).comments), "the comment")


def assert_sampled_early(host, function):
    """All of this is within the 100 ms of CPU time that a program is given to load its libraries.
    Each request makes the gatherer look at the process again."""
    for milliseconds in 0, 0, 15, 0:
        host.order(f"work {milliseconds}")
        host.profile(seconds=0.05)
    host.order("work 50")
    profile = so_far(host)
    assert profile.total(function) >= 30e6, profile.describe()


@pytest.mark.parametrize("reason", ["filter", pytest.param("network", marks=needs_root)])
def test_program_that_has_the_library_and_cannot_join_is_sampled_early(launch, reason):
    under = [build("refuse.c", "-static")] if reason == "filter" else ["unshare", "--net"]
    if run(*under, "/bin/true", check=False).returncode != 0:
        pytest.skip(f"{under[0]} does not work here")
    host = launch.run(*under, dynamic(), flags=["--supervise", "--hz", 250], wait=False)
    assert_sampled_early(host, "work")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("go"), reason="there is no Go")
def test_go_program_that_loads_the_library_is_sampled_early(launch, workdir):
    (workdir / "main.go").write_text(OBEYING_GO_SOURCE)
    run("env", "CGO_ENABLED=0", f"GOCACHE={cache_directory()}/go", "go", "build", "-buildmode=pie",
        "-o", "program", "main.go", cwd=workdir, timeout=240)
    host = launch.run(workdir / "program", flags=["--supervise", "--hz", 250], wait=False)
    assert_sampled_early(host, "main.work")
