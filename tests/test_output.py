"""`pprofd run --output`: one profile of a whole run, in each format."""

import os
import re
import signal
import stat

import pytest

from harness import NOBODY, PPROFD, Profile, build, needs_root, resources, run
from harness.supervised import named


def record(workdir, name, *flags, orders="work 200\n", **options):
    return run(PPROFD, "run", "--output", name, *flags, build("attached.c"), input=orders,
               cwd=workdir, **options)


def read(path):
    return Profile(path.read_bytes(), full=True)


def test_pprof_and_summary(workdir):
    result = record(workdir, "cpu.pb.gz", "--hz", 250)
    profile = read(workdir / "cpu.pb.gz")
    assert profile.share("main", "work") > 0.8, profile.describe()
    assert not any("ends after" in comment for comment in profile.comments)
    total, share, hottest = re.match(
        r"pprofd: wrote cpu.pb.gz: ([\d.]+) s of CPU time in [\d.]+ s\n"
        r" +([\d.]+)% +[\d.]+ s  (\w+)\n", result.stderr).groups()
    assert float(total) == pytest.approx(profile.total() / 1e9, abs=0.006)
    own = profile.total(where=lambda sample: sample.stack[-1] == hottest)
    assert (hottest, float(share)) == ("spin", pytest.approx(100 * own / profile.total(), abs=0.06))
    assert [path.name for path in workdir.iterdir()] == ["cpu.pb.gz"]


@pytest.mark.parametrize("name", ["cpu.folded", "CPU.Folded"])
def test_folded(workdir, name):
    record(workdir, name)
    lines = (workdir / name).read_text().splitlines()
    assert all(re.fullmatch(r".+ \d+", line) for line in lines)
    in_work = [line for line in lines if re.search(";main;.*work", line)]
    assert sum(int(line.rpartition(" ")[2]) for line in in_work) > 1e8


def test_wall(workdir):
    run(PPROFD, "run", "--output", workdir / "wall", "--profile", " Wall ", "sleep", 0.5)
    assert read(workdir / "wall").total(state="blocked in clock_nanosleep") > 0.2e9


@pytest.mark.parametrize("whole_group", [False, True], ids=["program", "group"])
def test_killed_program_leaves_all_its_samples(launch, workdir, whole_group):
    host = launch.plain(PPROFD, "run", "--output", "cpu.pb.gz", build("attached.c"))
    used_us = host.order("work_to_tick 300")
    assert not list(workdir.iterdir())
    os.kill(-host.pid if whole_group else host.obeying_pid, signal.SIGKILL)
    assert host.wait() == -signal.SIGKILL
    host.wait_for((workdir / "cpu.pb.gz").exists, "the output")
    profile = read(workdir / "cpu.pb.gz")
    # All but the period that had begun.
    assert profile.total("work_to_tick") >= 1000 * used_us - profile.period, profile.describe()


def test_no_port_is_opened(workdir):
    calls = run("strace", "-f", "-e", "trace=socket", PPROFD, "run", "--output", "x", "true",
                cwd=workdir)
    assert "AF_UNIX" in calls.stderr and "AF_INET" not in calls.stderr


def test_file_is_replaced_at_once(workdir):
    path = workdir / "cpu.pb.gz"
    path.write_text("old")
    path.chmod(0o640)
    (workdir / "link").symlink_to("cpu.pb.gz")
    with path.open() as reader:
        assert run(PPROFD, "run", "--output", "link", "cat", path, cwd=workdir).stdout == "old"
        assert reader.read() == "old"
    read(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640 and (workdir / "link").is_symlink()


def test_directory_that_the_program_makes_anew(workdir):
    (workdir / "build").mkdir()
    run(PPROFD, "run", "--output", "build/cpu", "sh", "-c", "rmdir build && mkdir build",
        cwd=workdir)
    read(workdir / "build/cpu")


@needs_root
def test_writable_file_in_an_unwritable_directory(launch, workdir):
    (workdir / "closed").mkdir(mode=0o755)
    path = workdir / "closed/cpu"
    path.write_bytes(bytes(1 << 16))
    path.chmod(0o666)
    assert launch.plain(PPROFD, "run", "--output", path, "true", user=NOBODY).wait() == 0
    read(path)
    refused = launch.plain(PPROFD, "run", "--output", "closed/other", "echo", "ran", user=NOBODY)
    assert (refused.wait(), refused.stdout) == (1, "") and "Permission denied" in refused.stderr


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output(name):
    Profile(run(PPROFD, "run", "--output", name, "true", text=False).stdout, full=True)


@pytest.mark.parametrize("name, cause", [
    ("absent/x", "No such file"), (".", "Is a directory"), ("absent/", "Is a directory"),
    ("/proc/x", "No such file"), ("x" * 300, "too long")], ids=lambda value: value[:12])
def test_unwritable_file_is_refused_before_the_start(workdir, name, cause):
    result = run(PPROFD, "run", "--output", name, "echo", "ran", check=False, cwd=workdir)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(f"pprofd: cannot write {name}: .*{cause}.*\n", result.stderr)


def test_late_failure_keeps_the_status():
    result = run(PPROFD, "run", "--output", "/dev/full", "sh", "-c", "exit 4", check=False)
    assert result.returncode == 4 and "cannot write /dev/full: No space left" in result.stderr


@pytest.mark.skipif(os.getuid() != 0, reason="perf events may be forbidden")
def test_static_program(launch, workdir):
    """It is sampled only once the gatherer has seen that it will not join."""
    program = build("attached.c", "-static", "-DSTATIC")
    host = launch.plain(PPROFD, "run", "--output", "cpu", program)
    gatherer = named(host, "pprofd-gather")
    host.wait_for(lambda: host.order("work 10") and "perf_event" in
                  str(resources.descriptors(gatherer)), "the perf events")
    used_ns = host.order("thread 200") * 1000
    host.popen.stdin.close()
    assert host.wait() == 0
    assert read(workdir / "cpu").total("worker", "work") > 0.8 * used_ns
