"""A family's CPU profile adds up to the kernel's count, however its time is spread."""

import pytest

from harness import build, wait_until
from harness.machines import machine

pytestmark = pytest.mark.both_placements

STEADY_MS = 600
# Long enough that 2% is more than the few periods by which the balance waits for late samples.
CROWDS = {"threads": "threads 2000", "workers": "workers 500", "children": "children 3000"}


def own_ns(host, launch):
    return 0 if launch.supervised else host.metrics()["pprofd_own_cpu_seconds_total"] * 1e9


def main_threads_ns(host):
    return sum(int(machine.read(f"/proc/{pid}/task/{pid}/schedstat").split()[0])
               for pid in host.family())


def shortfall(host, launch, has_workers=False):
    """The history so far, and the kernel's time that it lacks. Answering costs the host time."""
    profile = host.profile(**{"from": "-10m", "full": 1})
    # The workers' collectors go on using time that is in no metric until their next reports.
    used_ns = (main_threads_ns(host) if has_workers and not launch.supervised
               else host.order("total") * 1000 - own_ns(host, launch))
    return profile, used_ns - profile.total()


@pytest.mark.always_both(crowd="children")
@pytest.mark.parametrize("crowd, ending", [
    ("threads", "end 0"), ("workers", "end 0"), ("children", "total"),
    pytest.param("workers", "end 1", marks=pytest.mark.slow)])
def test_total_is_the_kernels(launch, crowd, ending):
    host = launch.run(build("crowds.c"))
    host.order(f"steady {STEADY_MS}")
    _, at_start_ns = shortfall(host, launch)
    for command in CROWDS[crowd], ending:
        host.order(command, timeout=180)
        profile, missing_ns = shortfall(host, launch, command == CROWDS["workers"])
        # One thread's own samples can be a period early or late, at each end.
        # What was missing at the start may have been filled in since.
        error_ns = max(missing_ns - max(at_start_ns, 0), min(at_start_ns, 0) - missing_ns)
        assert error_ns <= 0.02 * profile.total() + 2 * profile.period, (
            command, profile.describe())
        assert profile.total("main", "steady", where=lambda sample: sample.whole) == (
            pytest.approx(STEADY_MS * 1e6, rel=0.1)), profile.describe()
    if crowd == "children":
        assert profile.total("[other children]") > 0, profile.describe()
    else:
        assert profile.total("work_and_sleep", where=lambda sample: sample.whole) > 0


@pytest.mark.always_both
def test_children_that_ended_just_before_a_request_count_once(launch):
    """At this rate most of them give samples, which are in their parent's total too."""
    host = launch.run(build("crowds.c"), flags=["--hz", 1000])
    for _ in range(4):
        used_ns = host.order("children 60") * 1000
        profile = host.profile(**{"from": "-10m", "full": 1})
        assert profile.total() <= used_ns + 10 * profile.period, profile.describe()


def unprofiled(launch, *flags):
    """A shell whose child is static, and for a supervisor, out of the reach of perf events too."""
    program = build("attached.c", "-static", "-DSTATIC", name="spin\nner")
    return launch.run("sh", "-c", '"$0"; read line', program, flags=flags,
                      under=[build("refuse.c")] if launch.supervised else [])


@pytest.mark.always_both
def test_child_that_cannot_be_profiled_appears_by_name(launch):
    host = unprofiled(launch)
    host.order("work 700")
    profile = host.profile(**{"from": "-10m"})
    [child] = set(host.family()) - {host.pid}
    assert profile.total("[not profiled: spin ner]", "[unsampled]", pid=child) == (
        pytest.approx(0.7e9, abs=0.04e9)), profile.describe()
    assert profile.total() == pytest.approx(0.7e9, abs=0.06e9), profile.describe()
    assert any("[unsampled]" in comment for comment in profile.comments)
    assert not any("[unsampled]" in comment for comment in
                   host.profile(**{"from": "-10m", "pid": host.pid}).comments)


def test_what_such_a_child_used_before_a_window_is_not_in_it(launch):
    host = unprofiled(launch, "--history", 0)
    host.order("work 500")
    request = host.begin(seconds=600)
    wait_until(lambda: host.metrics()["pprofd_sampling_hz"] > 0, "sampling to begin")
    host.order("work 400")
    host.popen.stdin.close()
    profile = request.profile()
    assert profile.total() == pytest.approx(0.4e9, abs=0.06e9), profile.describe()
