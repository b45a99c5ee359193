"""Under gVisor, whose kernel has no perf events and its own versions of much else."""

import shutil

import pytest

from harness import PPROFD, Launcher, Profile, build, needs_root, run

pytestmark = [needs_root, pytest.mark.skipif(not shutil.which("runsc"), reason="runsc is missing")]

# Two children are busy, one of them in the vDSO, while their parent sleeps.
WORKLOAD = "./busy loop & echo $! >loop.pid; ./busy clock & echo $! >clock.pid; wait"
ROUTES = {"cpu": "profile?seconds=2", "wall": "wall?seconds=0.5",
          "signalled": "wall?seconds=0.5&signal=1", "heap": "heap", "threads": "threads"}


def sandbox(directory):
    """The words that run a command under gVisor."""
    words = ["runsc", f"--root={directory}/state", "--network=none", "--ignore-cgroups",
             "--overlay2=none", "do", "--force-overlay=false", f"--cwd={directory}"]
    if (probe := run(*words, "true", check=False)).returncode != 0:
        pytest.skip(f"gVisor does not run here: {probe.stderr}")
    return words


@pytest.fixture(scope="module", params=[[], ["--heap", "--locks"]], ids=["plain", "heap-locks"])
def results(request):
    """The sandbox has a network of its own, so the client runs inside it too."""
    with Launcher() as launcher:
        directory = launcher.directory
        shutil.copy(build("sandboxed.c"), directory / "busy")
        fetches = "".join(f"curl -sSf -o {name} '127.0.0.1:6060/debug/pprof/{route}'\n"
                          for name, route in ROUTES.items())
        script = f"""
            {PPROFD} run {' '.join(request.param)} -- sh -c '{WORKLOAD}' >started &
            until [ "$(cat started | wc -l)" = 2 ]; do kill -0 $!; sleep 0.1; done
            {fetches}
            kill $(cat *.pid); wait $!"""
        messages = run(*sandbox(directory), "sh", "-ec", script, timeout=300).stderr
        assert messages.count("pprofd:") == 1, messages
        yield directory


def read(results, name):
    return Profile((results / name).read_bytes())


@pytest.mark.parametrize("child", ["loop", "clock"])
def test_each_child_has_whole_stacks_under_its_own_pid(results, child):
    profile, pid = read(results, "cpu"), int((results / f"{child}.pid").read_text())
    total = profile.total(pid=pid)
    assert profile.total("_start", "main", f"{child}_work", pid=pid) > total / 2, profile.describe()
    assert "[anon]" not in profile.functions(), profile.describe()


def test_sleeping_threads_need_a_signal_and_the_profile_says_so(results):
    assert any("gVisor" in comment for comment in read(results, "wall").comments)
    signalled = read(results, "signalled")
    assert any("sigsuspend" in name for name in signalled.functions()), signalled.describe()


def test_other_profiles_are_served(results):
    assert read(results, "threads").total() == 3
    read(results, "heap")


def test_no_timers_signal_outlives_exec(workdir):
    """Each `env` is a chance for a timer to fire while the next program is being loaded."""
    script = f"{'env ' * 150} echo survived"
    result = run(*sandbox(workdir), PPROFD, "run", "--hz", "1000", "--", "sh", "-c", script,
                 timeout=300)
    assert result.stdout == "survived\n"


@pytest.mark.parametrize("arguments, missing", [
    ("run --supervise -- touch ran", "pidfd_open and MADV_WIPEONFORK"),
    ("run --output cpu.pb.gz -- touch ran", "pidfd_open and MADV_WIPEONFORK"),
    ("attach 1", "pidfd_open")], ids=["supervise", "output", "attach"])
def test_other_ways_in_name_what_is_missing(workdir, arguments, missing):
    result = run(*sandbox(workdir), PPROFD, *arguments.split(), check=False, timeout=300)
    assert result.returncode == 1
    assert missing in result.stderr and "plain `pprofd run`" in result.stderr
    assert {path.name for path in workdir.iterdir()} <= {"state"}
