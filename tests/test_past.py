"""The past of waits and of memory."""

import json
import math
import time

import pytest

from harness import build, wait_until

pytestmark = pytest.mark.both_placements

HEAP = ["--heap", "--heap-rate", "1024"]  # at which every block of a MiB is sampled


def past(host, route, start, end="now"):
    return host.profile(route, **{"from": start, "to": end})


def next_second(host, route):
    """The history is brought up to date, and then the whole second that is returned passes."""
    past(host, route, "-1s")
    second = math.ceil(time.time())
    wait_until(lambda: time.time() > second + 0.05, "the next second")
    past(host, route, "-1s")
    return second


def timeline(host, **query):
    return json.loads(host.get("timeline", **query).body)


@pytest.mark.always_both
def test_lock_stall_shows_in_its_window_and_not_in_the_one_before(launch):
    host = launch.run(build("stall.c"), flags=["--locks"])
    before = next_second(host, "wall")
    waiters = host.order("hold")
    wait_until(lambda: host.profile("threads").total(
        "wait_for_lock", state="blocked in futex") == waiters, "the threads to wait")
    began = next_second(host, "wall")
    wait_until(lambda: time.time() > began + 2.05, "two seconds of the stall")
    stalled_ns = waiters * 2e9

    unended = past(host, "wall", began, began + 2)
    assert unended.total("wait_for_lock", state="blocked in futex") == pytest.approx(stalled_ns)
    assert unended.total() == pytest.approx(stalled_ns + 2e9), unended.describe()
    assert "wall" in str(past(host, "block", began, began + 2).comments)
    assert timeline(host, step="2s", **{"from": began, "to": began + 2})["waiting_ns"] == [
        pytest.approx(stalled_ns + 2e9, rel=0.01)]

    host.order("release")
    for route, name in ("wall", "wait_for_lock"), ("block", "wait_for_lock"), ("mutex", "release"):
        assert not past(host, route, before - 60, before).select(name), route
        assert past(host, route, before).total(name) >= stalled_ns, route
        after = past(host, route, began + 2)
        assert after.total(name) <= waiters * after.duration_seconds * 1.01e9, route
    assert past(host, "threadcreate", before).total("hold") == waiters
    assert not past(host, "threadcreate", began).samples


@pytest.mark.always_both
def test_live_request_leaves_every_moment_in_the_history_once(launch):
    host = launch.run(build("stall.c"))
    began = next_second(host, "wall")
    # A gatherer that is starved for over a second hears of a window too late to fill it.
    wait_until(lambda: host.profile("wall", seconds=0.3).total() == pytest.approx(0.3e9),
               "a whole live window")
    ended = next_second(host, "wall")
    assert past(host, "wall", began, ended).total() == pytest.approx((ended - began) * 1e9)


@pytest.mark.always_both
def test_heap_of_a_killed_child_is_known_afterwards(launch):
    host = launch.run(build("stall.c"), flags=HEAP)
    pid = host.order("child")
    empty = next_second(host, "heap")
    kept = host.order("keep 32")
    wait_until(lambda: host.profile("heap").total("keep") == kept, "the child to join")
    full = next_second(host, "heap")
    host.order("die")
    wait_until(lambda: not host.profile("heap", to="now").select("keep"), "its blocks to go")

    assert not host.profile("heap", to=empty).select("keep")
    assert host.profile("heap", to=full).total("keep", pid=pid) == kept
    assert past(host, "heap", empty, full).total("keep") == kept
    assert past(host, "heap", full).total("keep") == -kept
    assert past(host, "allocs", empty).total("keep") == kept
    assert past(host, "allocs", full).total("keep") == 0


def test_memory_is_recorded_while_nobody_asks(launch):
    host = launch.run(build("stall.c"), flags=HEAP)

    def is_recorded():
        kept = host.order("keep 32")
        time.sleep(2.5)
        host.order("drop")
        now = int(time.time())
        return max(timeline(host)["memory_bytes"]) > kept and any(
            host.profile("heap", to=second).total("keep") == kept for second in (now - 1, now))
    wait_until(is_recorded, "the blocks to be counted")
    assert not host.profile("heap", to="now").select("keep")
    run, = timeline(host)["runs"]
    assert (run["pid"], run["ending"]) == (host.pid, "running")
    assert run["build_id"] == host.profile("heap").mappings[0].build_id
