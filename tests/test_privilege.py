"""As root, the process that parses a program's files has none of root's powers."""

import contextlib
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import PPROFD, Profile, build, free_port, needs_root, run, wait_until
from harness.supervised import named
from test_rates import needs_perf

pytestmark = needs_root


def private_program(workdir):
    """Only root can reach it or read it, and its names are in a debug file beside it."""
    (workdir / "private").mkdir(mode=0o700)
    program = Path(shutil.copy(build("attached.c"), workdir / "private"))
    run("objcopy", "--only-keep-debug", program, f"{program}.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={program}.debug", program)
    for path in program.parent.iterdir():
        path.chmod(0o700)
    return program


def start(launch, way, program):
    """Returns the program and its profiler."""
    if way == "run":
        host = launch.run(program, flags=["--supervise"])
        return host, host
    target, address = launch.plain(program), f"127.0.0.1:{free_port()}"
    target.order("sleepers 0")
    profiler = launch.plain(PPROFD, "attach", "--listen", address, target.pid, address=address)
    profiler.wait_for_port()
    profiler.get("status")
    return target, profiler


@pytest.mark.parametrize("way", ["run", "attach"])
def test_gatherer_has_no_powers_and_misses_nothing(launch, workdir, way):
    target, profiler = start(launch, way, private_program(workdir))
    target.order("work 200")
    target.order("sleepers 1")
    assert profiler.profile(**{"from": "-1m"}).total("main", "work")
    wait_until(lambda: profiler.profile("threads").total("sleeper", "pause") == 1)
    tasks = list(Path(f"/proc/{named(profiler, 'pprofd-gather')}/task").iterdir())
    assert len(tasks) > 1
    for task in tasks:
        status = dict(re.findall(r"(\w+):\t(.*?) ?\n", (task / "status").read_text()))
        assert set(status["Uid"].split() + status["Gid"].split()) == {"65533"}
        assert {int(status[f"Cap{name}"], 16) for name in ("Prm", "Eff", "Amb", "Bnd")} == {0}
        assert (status["NoNewPrivs"], status["Groups"]) == ("1", "")


def test_broker_reads_only_a_header(launch, workdir):
    program = private_program(workdir)
    address = f"127.0.0.1:{free_port()}"
    host = launch.plain("strace", "-ff", "-y", "-o", "trace", "-e",
                        "trace=prctl,clone,clone3,read,pread64,preadv2,mmap",
                        PPROFD, "run", "--listen", address, "--output", "private/cpu", program,
                        address=address)
    host.order("work 200")
    assert host.profile(**{"from": "-1m"}).total("main", "work")
    host.send("quit 0")
    assert host.wait() == 0
    assert Profile((workdir / "private/cpu").read_bytes(), full=True).total("main", "work")
    (calls,) = [text for path in workdir.glob("trace.*")
                if 'PR_SET_NAME, "pprofd-broker"' in (text := path.read_text())]
    for thread in re.findall(r"^clone.* = (\d+)$", calls, re.M):
        calls += (workdir / f"trace.{thread}").read_text()
    reads = [line for line in calls.splitlines() if str(program) in line]
    assert reads and all(re.search(r", 52, 0\) = 52$|iov_len=52}], 1, 0,", line) for line in reads)


@needs_perf
def test_gatherer_holds_no_event_that_signals_with_roots_authority(launch):
    host = launch.run(build("attached.c"), flags=["--supervise"])
    request = host.begin(seconds=600, hz=5000)

    def signalling_events(name):
        count = 0
        for path in Path(f"/proc/{named(host, name)}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                info = (path.parent.parent / "fdinfo" / path.name).read_text()
                flags = int(re.search(r"flags:\t(\d+)", info)[1], 8)
                count += "perf_event" in os.readlink(path) and bool(flags & os.O_ASYNC)
        return count

    def work_until_there_is_one():
        host.order("work 100")
        assert signalling_events("pprofd-gather") == 0
        return signalling_events("pprofd-broker")
    wait_until(work_until_there_is_one, "an event")
    host.send("quit 0")
    assert request.profile().total("work")


def test_child_is_found_where_proc_hides_other_users(workdir):
    if run("unshare", "--mount", "--pid", "--fork", "true", check=False).returncode:
        pytest.skip("namespaces cannot be made here")
    program = build("attached.c", "-static", "-DSTATIC", name="static")
    run("unshare", "--mount", "--pid", "--fork", "sh", "-c",
        'mount -t proc -o hidepid=2 proc /proc && exec "$@"', "sh", PPROFD, "run", "--output",
        workdir / "cpu", "sh", "-c", f"{program}; :", input="work 500\n")
    assert Profile((workdir / "cpu").read_bytes(), full=True).total("main", "work")


def test_root_of_a_user_namespace(workdir):
    if run("unshare", "--map-root-user", "true", check=False).returncode:
        pytest.skip("namespaces cannot be made here")
    script = "grep CapEff /proc/$(pgrep -P $PPID -x pprofd-gather)/status"
    result = run("unshare", "--map-root-user", PPROFD, "run", "--output", workdir / "cpu",
                 "sh", "-c", script)
    assert result.stdout == "CapEff:\t0000000000000000\n" and (workdir / "cpu").exists()


def test_rate_can_change_often_where_root_cannot_lock_memory(launch):
    target, address = launch.plain(build("attached.c")), f"127.0.0.1:{free_port()}"
    target.order("sleepers 0")
    profiler = launch.plain("setpriv", "--bounding-set=-ipc_lock", PPROFD, "attach", "--listen",
                            address, target.pid, address=address)
    profiler.wait_for_port()
    for _ in range(10):
        comments = profiler.profile(seconds="20ms", hz=1000).comments
        assert not any("lock memory" in comment for comment in comments)


def test_ordinary_user_with_capabilities(launch, workdir):
    target = launch.plain(build("attached.c"))
    target.order("sleepers 1")
    powers = "+sys_ptrace,+perfmon,+dac_read_search"
    address = f"127.0.0.1:{free_port()}"
    profiler = launch.plain("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                            f"--inh-caps={powers}", f"--ambient-caps={powers}", PPROFD, "attach",
                            "--listen", address, target.pid, address=address)
    profiler.wait_for_port()
    wait_until(lambda: profiler.profile("threads").total("sleeper", "pause") == 1)
    assert "CapPrm:\t0000000000000000\n" in Path(f"/proc/{profiler.pid}/status").read_text()


def test_program_outlives_the_broker(launch):
    host = launch.run(build("attached.c"), flags=["--output", "cpu.pb.gz"])
    host.order("work 10")
    os.kill(named(host, "pprofd-broker"), signal.SIGKILL)
    host.order("library 10")
    assert host.get("threads").status == 200
    host.send("quit 3")
    assert host.wait() == 3 and "pprofd-broker has ended" in host.stderr
