"""Rates above the kernel's tick, and requests at different rates at once."""

import signal
from contextlib import closing
from pathlib import Path

import pytest

from harness import NOBODY, build, machine, needs_root

pytestmark = pytest.mark.both_placements

TICK_HZ = machine.tick_hz
PERF_ALLOWED = machine.paranoid <= 2 and (
    machine.emulated or "Seccomp:\t0" in Path("/proc/self/status").read_text())
needs_perf = pytest.mark.skipif(not PERF_ALLOWED, reason="perf events are not allowed here")


def samples_taken(host):
    return sum(value for name, value in host.metrics().items()
               if name.startswith("pprofd_samples_total"))


def spin(host, *queries):
    """Returns a profile for each query of half a CPU-second of work, and the samples it took."""
    before = samples_taken(host)
    requests = [host.begin(seconds=600, **query) for query in queries]
    host.send("go")
    host.wait_for_output("spun")
    taken = samples_taken(host) - before
    past = host.profile(**{"from": "-10m", "to": "now"})
    host.send("end")  # which answers the open requests
    return [request.profile() for request in requests] + [past], taken


@needs_perf
@pytest.mark.always_both
@pytest.mark.parametrize("user", [NOBODY, pytest.param("root", marks=needs_root)])
def test_overlapping_rates_and_the_history_each_keep_their_total(launch, user):
    host = launch.run(build("rates.c"), user=user)
    (fastest, fast, slow, past), taken = spin(host, {"hz": 5000}, {"hz": 2000}, {"hz": 100})
    assert taken > 0.5 * TICK_HZ * 4, "perf events should have taken most of the samples"
    for profile in (fastest, fast, slow, past):
        assert profile.total("spin_for") == pytest.approx(0.5e9, rel=0.15), profile.describe()
    assert (fastest.period, fast.period, slow.period) == (2e5, 5e5, 1e7)
    assert any("system time is left out" in comment for comment in fastest.comments)
    assert not any("system time" in comment for comment in slow.comments + past.comments)


def test_without_perf_events_the_tick_is_used_and_said(launch):
    if launch.supervised:  # where it is the gatherer that opens them
        host = launch.run(build("rates.c"), under=[build("refuse.c")])
    else:
        host = launch.run(build("rates.c"), "forbid")
        host.wait_for_output("filtered")
    (profile, _), _ = spin(host, {"hz": 5000})
    assert profile.total("spin_for") == pytest.approx(0.5e9, rel=0.1), profile.describe()
    assert any(f"tick, {TICK_HZ} Hz" in comment for comment in profile.comments)
    assert host.wait() == 0


@needs_perf
def test_a_full_signal_queue_does_not_kill_the_host(launch):
    host = launch.run(build("rates.c"), "flood", user=NOBODY)
    spin(host, {"hz": 5000})
    assert host.wait() == 0, host.describe()


@needs_perf
@pytest.mark.always_both
@pytest.mark.parametrize("mode, status", [("async", -signal.SIGIO), ("exec", 0), ("traced", 0)])
def test_host_with_a_perf_event_ends_as_it_would_without(launch, mode, status):
    host = launch.run(build("rates.c"), mode)
    with closing(host.begin(seconds=600, hz=5000).connection):
        host.send("go")
        assert host.wait() == status, host.describe()
