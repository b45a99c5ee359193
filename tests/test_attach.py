"""`pprofd attach` profiles a process that never loaded the library, and leaves it undisturbed."""

import contextlib
import json
import math
import os
import pty
import re
import resource
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

from harness import (NOBODY, PPROFD, Profile, build, free_port, go_pprof, machine, needs_root,
                     resources, run, servers, wait_until)
from harness.attach import attach
from harness.daemon import Host
from harness.process import PARANOID, needs_perf_events, stat_fields
from harness.scenarios import EXPECTED, build_scenarios, check_stack, is_at_bottom, outline

pytestmark = needs_perf_events
user_mode_only = pytest.mark.skipif(PARANOID != 2, reason="kernel.perf_event_paranoid is not 2")

FAST = ["--hz", 1000]
MODEST = ["--hz", 250]  # an ordinary user's buffers hold few samples
LONG_SECONDS = 300  # a window that the end of the target cuts short


def start(launch, program=None, **options):
    target = launch.plain(program or build("attached.c"), **options)
    target.order("sleepers 0")
    wait_until(lambda: stat_fields(target.pid)[0] == "S", "it to await an order")
    return target


def build_static():
    return build("attached.c", "-static", "-DSTATIC", name="static")


def catch_up(profiler):
    """Returns once it has read every sample so far, and acted on every request."""
    assert profiler.get("profile", seconds="1ms").status == 200


@contextlib.contextmanager
def stopped(profiler):
    catch_up(profiler)
    profiler.popen.send_signal(signal.SIGSTOP)
    wait_until(lambda: stat_fields(profiler.pid)[0] == "T", "the profiler to stop")
    yield
    profiler.popen.send_signal(signal.SIGCONT)


def profile_of(profiler, target, *orders, **query):
    """Has the target obey and exit within one window. Returns the profile and each result."""
    request = profiler.begin(seconds=LONG_SECONDS, **query)
    results = []
    for order in orders:
        catch_up(profiler)
        results.append(target.order(order))
    if any(order.startswith("library") for order in orders):
        catch_up(profiler)  # new code can be found only while the process lives
    target.send("quit 0")
    return request.profile(), results


def assert_near(profile, nanoseconds, microseconds):
    """A perf clock also runs while a hypervisor has the CPU, so it may be well ahead. A profiler
    that is kept waiting for a CPU loses samples, and says so."""
    assert 0 < nanoseconds < 1.6 * 1000 * microseconds, profile.describe()
    assert nanoseconds + profile.total("[lost]") > 0.8 * 1000 * microseconds, profile.describe()


def sampled_ns(profile):
    return profile.total() - profile.total("[unsampled]") - profile.total("[lost]")


def assert_share(profile, least, *names, **conditions):
    """Of the samples that were taken and kept."""
    total = profile.total(*names, **conditions)
    assert total > 0 and total >= least * sampled_ns(profile), profile.describe()


def is_whole(sample):
    return sample.whole


def perf_descriptors(pid):
    return run("ls", "-l", f"/proc/{pid}/fd", check=False).stdout.count("[perf_event]")


@pytest.mark.parametrize("user", [None, pytest.param(NOBODY, marks=user_mode_only)])
@pytest.mark.slow_with(user="nobody")
def test_busy_redis(launch, user):
    port = free_port()
    redis = launch.plain(servers.program("redis-server"), "--bind", "127.0.0.1", "--port", port,
                         "--save", "", address=f"127.0.0.1:{port}", user=user)
    redis.wait_for_port()
    launch.plain("redis-benchmark", "-p", port, "-q", "-l", "-P", 32, "-r", 1000000, "-n",
                 100000000, "zadd", "set", "__rand_int__", "__rand_int__")
    profiler = attach(launch, redis.pid, *(MODEST if user else FAST), user=user)
    profiles = servers.gather(profiler)
    sampled = sum(map(sampled_ns, profiles))
    whole = sum(profile.total(where=is_whole) for profile in profiles)
    assert whole / sampled >= 0.98, profiles[-1].describe(where=lambda sample: not sample.whole)
    # An ordinary user's samples are held against the kernel's user time, itself a rough estimate.
    total = sum(profile.total() for profile in profiles)
    assert whole / total > (0.6 if user else 0.9), profiles[-1].describe()
    assert any(profile.total("main", "processCommand", "zslInsert", pid=redis.pid,
                             thread="redis-server")
               for profile in profiles)
    assert "zslInsert" in go_pprof("-top", profiler.url("profile", **{"from": "-5m"})).stdout


def test_static_program(launch):
    target = start(launch, build_static())
    profile, (in_main, in_thread) = profile_of(attach(launch, target.pid, *FAST), target,
                                               "work 300", "thread 300")
    assert_share(profile, 0.98, where=is_whole)
    assert_near(profile, profile.total("_start", "main", "work", thread="static"), in_main)
    assert_near(profile, profile.total("start_thread", "worker", "work", thread="worker"),
                in_thread)
    assert profile.mappings[0].filename == str(build_static())


def test_no_call_is_interrupted(launch, workdir):
    release = workdir / "release"
    release.write_bytes(b"\0")
    target = launch.plain(build("../hosts/no_eintr.c"), 0.1, release)
    profiler = attach(launch, target.pid, "--hz", 5000)

    def both_see_it_work():
        requests = [profiler.request(route, seconds=1, hz=1000) for route in ("profile", "wall")]
        for _ in range(10):
            assert profiler.get("threads", debug=2, signal=1).status == 200
        return min(request.profile().total("no_eintr_work") for request in requests)
    wait_until(both_see_it_work)
    assert resources.status(target.pid, "TracerPid") == "0"
    machine.overwrite(release, "y")
    assert (target.wait(), target.stdout) == (0, "ok\n")


def test_target_that_ends_gives_what_was_gathered(launch):
    target = start(launch)
    profiler = attach(launch, target.pid, *FAST)
    wall = profiler.begin("wall", seconds=LONG_SECONDS)
    profile, (used,) = profile_of(profiler, target, "work 300")
    assert_near(profile, profile.total("main", "work"), used)
    assert any("the process ended" in comment for comment in profile.comments)
    wall = wall.profile()
    assert_near(wall, wall.total("main", "work", state="running"), used)
    assert profiler.wait() == 0 and f"process {target.pid} has ended" in profiler.stderr


def test_follows_libraries_and_exec(launch):
    target = start(launch, env={"NEXT": build_static()})
    profile, results = profile_of(attach(launch, target.pid, *FAST), target, "work 200",
                                  "library 500", "exec", "work 200")
    for name, used in ("attached", results[0]), ("static", results[3]):
        assert_near(profile, profile.total("main", "work", thread=name), used)
        assert {Path(frame.mapping.filename).name for sample in profile.select(thread=name)
                for frame in sample.frames if frame.name == "work"} == {name}
    assert profile.total("main", "in_library", "adler32_z"), profile.describe()
    assert_share(profile, 0.95, where=is_whole)


def test_library_that_came_and_went_is_not_taken_for_another(launch):
    libraries = {letter: build("unwind/library.c", "-shared", "-fPIC", f"-DVARIANT={letter}",
                               "-fno-optimize-sibling-calls", name=f"lib{letter}.so")
                 for letter in "bc"}
    target = start(launch, env=libraries)
    profiler = attach(launch, target.pid, *MODEST)
    target.order(f"variant {ord('b')}")
    with stopped(profiler):
        for letter in "cb":
            target.order(f"variant {ord(letter)}")
    profile = profiler.profile(**{"from": "-5m"})
    for letter in "bc":
        assert 0 < profile.total("called_back", thread=letter) == profile.total(
            "main", f"library_{letter}_call", "called_back", thread=letter), profile.describe()


@pytest.mark.parametrize("when", ["before", "after"])
def test_main_thread_that_ends(launch, when):
    target = start(launch)
    if when == "before":
        target.order("orphan")
    orders = ["orphan"] * (when == "after") + ["library 300"]
    profile, _ = profile_of(attach(launch, target.pid, *FAST), target, *orders)
    assert_share(profile, 0.8, "heir", "in_library", "adler32_z")


@pytest.mark.parametrize("name", sorted(set(EXPECTED) - {"large_frame", "signal_on_altstack"}))
def test_unwind_scenario(launch, name):
    target = launch.plain(build_scenarios("unwind/main.c", "-fomit-frame-pointer", compiler="gcc"))
    target.send(name)
    wait_until(lambda: len(resources.threads(target.pid)) > 1, "the scenario's thread")
    profiler = attach(launch, target.pid, *FAST)
    seen = set()

    def all_seen():
        # A library may be gone by the time that its samples are read.
        seen.update(check_stack(name, outline(sample))
                    for sample in profiler.profile(seconds=0.2).select(thread="scenario")
                    if is_at_bottom(name, sample) and (sample.whole or name != "unloaded"))
        return seen == EXPECTED[name]
    wait_until(all_seen, "each of its stacks")


def test_prologues_and_epilogues(launch):
    target = start(launch, build("attached.c", "-fno-omit-frame-pointer"))
    profile, _ = profile_of(attach(launch, target.pid, *FAST), target, "brief 200")
    assert profile.total("main", "in_brief_calls", "brief") == profile.total("brief") > 0
    assert_share(profile, 0.98, where=is_whole)


@pytest.mark.parametrize("order, caller", [("large", "under_large_frame"),
                                           ("unused", "under_unused_buffer")])
def test_short_copy_is_truncated(launch, order, caller):
    target = start(launch)
    profile, _ = profile_of(attach(launch, target.pid, *FAST), target, f"{order} 200")
    short = profile.stacks("work", where=lambda sample: not sample.whole)
    # There a return address lies below its frame's variables, so the copy has one more.
    known = ("main", "obey") * (machine.processor == "aarch64") + (caller, "work")
    assert {stack[:1 + len(known)] for stack in short} == {("[truncated]", *known)}


def test_generated_code_of_another_user(launch):
    target = start(launch, user=NOBODY)
    profiler = attach(launch, target.pid, *FAST)
    catch_up(profiler)  # the port opens before sampling begins
    perf_map = Path(f"/tmp/perf-{target.pid}.map")
    perf_map.unlink(missing_ok=True)  # of an earlier process with its id
    try:
        target.order("generated 500")
        profile = profiler.profile(**{"from": "-5m"})
    finally:
        perf_map.unlink()
    assert_share(profile, 0.8, "generated loop")


@pytest.mark.parametrize("user", [None, pytest.param(NOBODY, marks=user_mode_only)])
@pytest.mark.slow_with(user="nobody")
def test_short_threads_are_accounted_for(launch, user):
    target = start(launch, user=user)
    profiler = attach(launch, target.pid, *MODEST, user=user)  # a period is four threads long
    catch_up(profiler)
    used = target.order("short 3000", timeout=120)
    profile = profiler.profile(**{"from": "-5m"})
    # Starting and ending the threads is system time, so only a privileged profile has that too.
    user_only = any("system time" in comment for comment in profile.comments)
    assert_near(profile, profile.total(), used if user_only else 1e6 * target.cpu_seconds())


def test_lost_records(launch):
    target = start(launch)
    profiler = attach(launch, target.pid, "--hz", 5000)
    request = profiler.begin(seconds=LONG_SECONDS)
    with stopped(profiler):
        used = target.order("work 600")
    catch_up(profiler)
    target.send("quit 0")
    profile = request.profile()
    assert profile.share("[lost]") > 0.5 and profile.total("main", "work"), profile.describe()
    assert 0.8 < profile.total() / 1000 / used < 1.6, profile.describe()
    assert any("[lost]" in comment for comment in profile.comments)


@needs_root
def test_root_sees_system_time(launch):
    target = start(launch)
    profile, (used,) = profile_of(attach(launch, target.pid, *FAST), target, "kernel 300")
    assert_near(profile, profile.total("main", "in_kernel"), used)
    assert not any("system time" in comment for comment in profile.comments)


def test_past_of_an_attached_process_has_its_waits(launch):
    target = start(launch)
    profiler = attach(launch, target.pid)
    profiler.profile("wall", **{"from": "-1s"})
    began = math.ceil(time.time())
    wait_until(lambda: time.time() > began + 1.05, "a whole second")
    past = profiler.profile("wall", **{"from": began, "seconds": 1})
    assert past.total("main", state="blocked in read") == pytest.approx(1e9), past.describe()


@user_mode_only
def test_ordinary_user_is_told_of_system_time(launch):
    target = start(launch, user=NOBODY)
    profiler = attach(launch, target.pid, *MODEST, user=NOBODY)
    wall = profiler.begin("wall", seconds=LONG_SECONDS)
    profile, (in_kernel, used) = profile_of(profiler, target, "kernel 600", "work 300")
    assert_near(profile, profile.total("main", "work"), used)
    assert profile.total("in_kernel") < 0.1 * 1000 * in_kernel
    assert any(re.match("system time is left out.*kernel.perf_event_paranoid", comment)
               for comment in profile.comments)
    wall = wall.profile()
    assert wall.total("[unsampled]", state="running") > 0.5 * 1000 * in_kernel, wall.describe()


@user_mode_only
def test_many_threads_within_tight_limits(launch):
    target = start(launch, user=NOBODY)
    target.order("sleepers 600")
    target.order("work 50")
    descriptors = min(256 * os.cpu_count(), resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    profiler = attach(launch, target.pid, under=["prlimit", f"--nofile={descriptors}"], user=NOBODY)
    wait_until(lambda: profiler.profile("threads").total("sleeper", "pause") == 600)
    profile, (used,) = profile_of(profiler, target, "work 500")
    assert_near(profile, profile.total("main", "work"), used)
    assert any("ulimit -n" in comment for comment in profile.comments)


def test_wall_and_threads(launch):
    target = start(launch)
    target.order("sleepers 3")
    target.order("deadlock")
    target.send("work 100000")
    profiler = attach(launch, target.pid, "--history", 0)
    wait_until(lambda: "deadlock: a cycle of 2" in profiler.get("threads", debug=2).text)
    wait_until(lambda: profiler.profile("goroutine").total("main", "work", state="running") == 1)
    wait_until(lambda: profiler.profile("threads").total(state="blocked in pause") == 3)
    wall = profiler.profile("wall", seconds=1)
    assert wall.total("sleeper", state="blocked in pause") == pytest.approx(3e9, rel=0.02)
    assert wall.total("lock_both", state="blocked in futex") == pytest.approx(2e9, rel=0.02)
    # Until the events are on again, a running thread has no stack.
    assert wall.total("main", "work") > 0, wall.describe()
    assert wall.total("main", "work") + wall.total("[unsampled]") == pytest.approx(1e9, rel=0.1)
    assert wall.total() == pytest.approx(6e9, rel=0.02)
    wait_until(lambda: perf_descriptors(profiler.pid) == 0, "the events to be taken off")


def test_time_taken_to_put_the_events_on_is_accounted_for(launch):
    target = start(launch)
    delay = f"inject=perf_event_open:delay_enter={400_000 // os.cpu_count()}"  # two calls a CPU
    profiler = attach(launch, target.pid, "--history", 0, under=[
        "strace", "-f", "--seccomp-bpf", "-o/dev/null", "-e", "trace=perf_event_open", "-e", delay])
    (pid,) = [pid for pid in profiler.family() if int(stat_fields(pid)[1]) == profiler.pid]

    def await_rest():
        wait_until(lambda: profiler.metrics()["pprofd_sampling_hz"] == 0, "sampling to end")

    await_rest()
    assert profiler.profile("wall", seconds=1).total() == pytest.approx(1e9, rel=0.02)
    await_rest()
    request = profiler.request("profile", seconds=LONG_SECONDS)
    wait_until(lambda: perf_descriptors(pid), "the first event")
    used = target.order("work 400")
    catch_up(profiler)
    target.send("quit 0")
    profile = request.profile()
    assert_near(profile, profile.total(), used)


def test_rate_follows_the_requests(launch):
    target = start(launch)
    profiler = attach(launch, target.pid, "--hz", 10)
    profile, (used,) = profile_of(profiler, target, "thread 300", hz=1000)
    assert_near(profile, profile.total("worker", "work"), used)
    assert profile.period == 1e6


@needs_root
def test_other_namespaces(launch, workdir):
    hidden = workdir / "hidden"
    hidden.mkdir()
    library = next(Path("/usr/lib").glob("*/libz.so.1"))
    script = f"""mount -t tmpfs none {hidden} && cp {build("attached.c")} {library} {hidden} &&
                 LD_LIBRARY_PATH={hidden} exec {hidden}/attached"""
    if run("unshare", "--mount", "--pid", "--fork", "true", check=False).returncode:
        pytest.skip("namespaces cannot be made here")
    target = launch.plain("unshare", "--mount", "--pid", "--fork", "sh", "-c", script)
    target.order("deadlock")
    pid, = set(target.family()) - {target.pid}
    profiler = attach(launch, pid, *FAST)
    wait_until(lambda: "deadlock: a cycle of 2" in profiler.get("threads", debug=2).text)
    profile, _ = profile_of(profiler, target, "library 300")
    assert not list(hidden.iterdir())
    assert_share(profile, 0.8, "main", "in_library", "adler32_z", pid=pid)


def test_deleted_program(launch, workdir):
    program = Path(shutil.copy(build("attached.c"), workdir))
    target = start(launch, program)
    program.unlink()
    profile, _ = profile_of(attach(launch, target.pid, *FAST), target, "work 200")
    assert_share(profile, 0.8, "main", "work")


def test_same_server(launch, workdir):
    target = start(launch)
    (workdir / "token").write_text("secret\n")
    profiler = attach(launch, target.pid, "--token-file", workdir / "token")
    headers = {"Authorization": "Bearer secret"}
    assert profiler.get("status").status == 401
    status = json.loads(profiler.get("status", headers=headers).body)
    assert (status["pid"], status["name"]) == (target.pid, "attached")
    assert {entry["route"] for entry in status["profiles"]} == {"profile", "wall", "threads",
                                                                "goroutine"}
    assert profiler.get("cmdline", headers=headers).text == target.command[0]
    assert profiler.get("ui", headers=headers).headers["Content-Type"].startswith("text/html")
    assert profiler.get("heap", headers=headers).status == 404
    assert attach(launch, target.pid).get(headers={"Host": "example.com"}).status == 403
    profiler.popen.terminate()
    assert profiler.wait() == 0
    assert target.order("sleepers 0") == 0


def test_behind_the_daemon(launch):
    host, target = Host(launch), start(launch)
    launch.plain(PPROFD, "attach", "--listen", "daemon", "--runtime-dir", host.directory, "--name",
                 "late", target.pid)
    wait_until(lambda: "late" in host.targets(), "it to be listed")
    assert host.daemon.profile("threads", target="late").total("main", pid=target.pid) == 1
    assert [row["PID"] for row in host.ps()] == [str(target.pid)]


def test_output(launch, workdir):
    target = start(launch)
    target.send("work 100000")
    path = workdir / "cpu.pb.gz"
    path.write_bytes(bytes(1 << 20))
    result = run(PPROFD, "attach", "--seconds", "500ms", "--output", path, *FAST, f" {target.pid}")
    profile = Profile(path.read_bytes())
    assert profile.duration_seconds == 0.5
    assert_share(profile, 0.8, "main", "work")
    assert "\r" not in result.stderr and f"wrote {path}" in result.stderr
    piped = run(PPROFD, "attach", target.pid, "--seconds=0.5", "--output=-", *FAST, text=False)
    assert Profile(piped.stdout).total("main", "work")


@pytest.mark.parametrize("ending, comment", [("interrupt", "pprofd was stopped"),
                                             ("exit", "the process ended")])
def test_output_on_a_terminal_ends_early(launch, workdir, ending, comment):
    target = start(launch)
    terminal, line = pty.openpty()
    recorder = launch.plain("sh", "-c", f'exec "$@" 2>{os.ttyname(line)}', "sh", PPROFD, "attach",
                            "--seconds", LONG_SECONDS, "--output", "cpu.pb.gz", *FAST, target.pid)
    with open(terminal, "rb", buffering=0) as screen, open(line, "rb"):
        assert re.match(rb"\r\[#* +\] [\d.]+ of 300 s", screen.read(200))
        used = target.order("work 200")
        if ending == "interrupt":
            recorder.popen.send_signal(signal.SIGINT)
        else:
            target.send("quit 0")
        assert recorder.wait() == 0
    profile = Profile((workdir / "cpu.pb.gz").read_bytes())
    assert_near(profile, profile.total("main", "work"), used)
    assert any(comment in each for each in profile.comments)


@pytest.mark.parametrize("arguments, status, message", [
    ("", 2, "missing argument"),
    ("redis", 2, "not a process id"),
    ("0", 2, "not a process id"),
    ("99999999", 1, "there is no process 99999999"),
    ("--seconds 5 PID", 2, "--seconds needs --output"),
    ("--seconds 0 --output x PID", 2, "not a duration above 0"),
    ("--name a --output x PID", 2, "--name is for serving"),
    ("--profile heap --output x PID", 2, "`pprofd run --profile heap --output FILE`"),
    ("--output absent/x PID", 1, "cannot write absent/x"),
    ("--seconds 0.01 --output /dev/full PID", 1, "No space left"),
])
def test_mistakes(launch, workdir, arguments, status, message):
    words = arguments.replace("PID", str(start(launch).pid)).split()
    result = run(PPROFD, "attach", *words, check=False, cwd=workdir)
    assert result.returncode == status and message in result.stderr, result.stderr
    assert not list(workdir.iterdir())


@needs_root
def test_process_of_another_user(launch):
    refused = launch.plain(PPROFD, "attach", "--listen", 0, start(launch).pid, user=NOBODY)
    assert refused.wait() == 1 and "run pprofd as root" in refused.stderr


@pytest.mark.parametrize("call, error, advice", [
    ("perf_event_open", "EACCES", "sysctl kernel.perf_event_paranoid=2"),
    ("perf_event_open", "EPERM", "seccomp"),
])
def test_refusal_names_the_setting(launch, workdir, call, error, advice):
    refuse = build("refuse.c", f"-DCALL=SYS_{call}", f"-DERROR={error}")
    result = run(refuse, PPROFD, "attach", "--seconds", 0.1, "--output", workdir / "cpu.pb.gz",
                 start(launch).pid, check=False)
    assert advice in result.stderr and result.returncode == 1


@needs_root
def test_memory_that_cannot_be_read_names_the_setting(launch, workdir):
    """As under Yama, both ways to it are closed: a socket covers its file."""
    refuse = build("refuse.c", "-DCALL=SYS_process_vm_readv", "-DERROR=EPERM")
    pid = start(launch).pid
    with socket.socket(socket.AF_UNIX) as unopenable:
        unopenable.bind(str(workdir / "socket"))
        script = f'mount --bind socket /proc/{pid}/mem && exec "$@"'
        result = run("unshare", "--mount", "sh", "-c", script, "sh", refuse, PPROFD, "attach",
                     "--seconds", 0.1, "--output", "cpu.pb.gz", pid, cwd=workdir)
    assert "kernel.yama.ptrace_scope" in result.stderr
