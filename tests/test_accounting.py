"""Profiles agree with the kernel about CPU time, and the profiler's own size stays bounded."""

import math
import re
import time

import pytest

from harness import build, machine, resources, wait_until
from harness.process import stat_fields

pytestmark = pytest.mark.both_placements

MIB = 1 << 20


def start_load(launch, *flags):
    host = launch.run(build("known_load.c"), flags=flags)
    # The first profile reads debug information, on the process's time.
    request = host.begin(seconds=0.3)
    host.order("crowd 25")
    request.profile()
    return host


def program_seconds(host):
    """The kernel's figure, less the profiler's threads, which no profile covers."""
    tasks = [f"/proc/{host.pid}/task/{tid}" for tid in resources.threads(host.pid)]
    own_ns = sum(int(machine.read(f"{task}/schedstat").split()[0])
                 for task in tasks if machine.read(f"{task}/comm").startswith("pprofd-"))
    return host.cpu_seconds() - own_ns / 1e9


def measure(host, command, before_the_end=lambda: None):
    """Returns the profile of a load, and the kernel's time for it. The program ends."""
    request = host.begin(seconds=600)
    before = program_seconds(host)
    host.order(command, timeout=180)
    used = program_seconds(host) - before
    before_the_end()
    host.popen.stdin.close()  # which ends the program, and so the window
    return request.profile(), used


@pytest.mark.parametrize("hz", [50, 100])
@pytest.mark.slow_with(hz=50)
def test_total_matches_the_kernel_with_more_threads_than_cores(launch, hz):
    host = start_load(launch, "--hz", hz)
    ticks = []
    profile, used = measure(host, "crowd 500", lambda: ticks.extend(stat_fields(host.pid)[11:13]))
    assert profile.total() / 1e9 == pytest.approx(used, rel=0.03), profile.describe()
    user_ticks, system_ticks = map(int, ticks)
    assert system_ticks > user_ticks / 2, "the load should have spent time in the kernel"
    assert profile.share("in_the_kernel") == pytest.approx(0.5, abs=0.15), profile.describe()
    assert profile.whole_share() >= 0.99, profile.describe()
    assert profile.period == 1e9 / hz


def test_known_split_is_reproduced(launch):
    host = start_load(launch)
    profile, _ = measure(host, "split 2500")
    truth = {name: float(seconds) for name, seconds in re.findall(r"(split_\w+) (.*)", host.stdout)}
    assert len(truth) == 3
    samples = profile.total("split_thread", type="samples")
    assert samples >= 200, profile.describe()
    for name, seconds in truth.items():
        expected = seconds / sum(truth.values())
        standard_error = math.sqrt(expected * (1 - expected) / samples)
        assert profile.share(name) == pytest.approx(expected, abs=4 * standard_error), name


def test_millisecond_threads_are_accounted_for(launch):
    host = start_load(launch)
    metrics = {}
    profile, used = measure(host, "short_threads 2500", lambda: metrics.update(host.metrics()))
    assert profile.total() / 1e9 == pytest.approx(used, rel=0.10), profile.describe()
    assert profile.share("millisecond_thread") > 0.7, profile.describe()
    assert profile.total("millisecond_thread", "[unsampled]") > 0
    assert metrics['pprofd_cpu_seconds_total{state="unsampled"}'] > 0


@pytest.mark.always_both
def test_thread_that_takes_no_signal_is_accounted_for(launch):
    host = start_load(launch)
    profile, used = measure(host, "blocked 1000")
    assert profile.total() / 1e9 == pytest.approx(used, rel=0.10, abs=0.02), profile.describe()
    assert profile.share("[unsampled]") > 0.9, profile.describe()


def test_thread_that_takes_no_signal_is_counted(launch):
    host = start_load(launch)
    host.send("blocked 60000")
    wait_until(lambda: host.metrics()["pprofd_threads_unsampled"] == 1, "the thread to be counted")


@pytest.mark.always_both
def test_threads_are_sampled_again_after_a_restart(launch):
    host = launch.run(build("lifecycle.c"))
    assert host.order("restart") == 0
    wait_until(lambda: {sample.labels["thread"] for sample in host.profile(seconds=0.3).select(
        "work_for_ever", "work")} == {"before", "during"}, "both threads' stacks")


@pytest.mark.slow
def test_resources_are_flat_after_many_scrapes_and_threads(launch):
    host = start_load(launch)

    def churn(rounds):
        for _ in range(rounds):
            requests = [host.request("profile", seconds=0.1) for _ in range(10)]
            host.order("empty_threads 1000")
            for request in requests:
                request.profile()

    def holdings():
        each = [(resources.private_bytes(pid), resources.mapping_count(pid),
                 len(resources.descriptors(pid)), resources.timer_count(pid))
                for pid in {host.pid, host.gatherer_pid}]
        return list(map(sum, zip(*each)))

    churn(10)
    host.profile(seconds=0.5)  # meanwhile, ended threads and closed connections are cleared
    memory, mappings, descriptors, timers = holdings()
    churn(100)
    # A leak of 24 bytes for each thread, or of one mapping in 20 scrapes, would show.
    limits = (memory + 2 * MIB, mappings + 40, descriptors + 3, timers)

    def is_within_limits():
        """Debug information that the last profile needed is kept for a moment."""
        held = holdings()
        print("memory, mappings, descriptors, timers:", held, "limits:", limits)
        return all(amount <= limit for amount, limit in zip(held, limits))

    wait_until(is_within_limits, "what is idle to be given back")


@pytest.mark.alone
def test_endlessly_varied_stacks_stay_under_the_cap_with_exact_totals(launch):
    host = start_load(launch, "--hz", 1000)
    limit = host.metrics()["pprofd_store_limit_bytes"]
    memory = resources.private_bytes(host.gatherer_pid)
    holder = host.begin(seconds=300)  # whose stacks cannot be evicted, as the history's can
    deadline = time.monotonic() + 180
    while not host.metrics()["pprofd_store_overflows_total"]:
        assert time.monotonic() < deadline, "the load should have filled the store"
        host.order("varied 1000")
    assert resources.private_bytes(host.gatherer_pid) - memory < limit + 16 * MIB

    def check_the_cap():
        assert host.metrics()["pprofd_store_bytes"] <= limit
        holder.connection.close()
        host.metrics()  # by whose answer the server has seen the hang-up

    profile, used = measure(host, "varied 2500", check_the_cap)
    assert profile.total() / 1e9 == pytest.approx(used, rel=0.03), profile.describe()
