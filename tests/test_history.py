"""Asking after the event."""

import time

import pytest

from harness import build, resources, wait_until
from harness.debuginfod import comments_beyond_stock_files

pytestmark = pytest.mark.both_placements


def past(host, start, end="now"):
    return host.profile(**{"from": start, "to": end})


def test_spike_is_found_afterwards(launch):
    host = launch.run(build("spike.c"))
    began = host.order("spike")
    profile = past(host, began, began + 3)
    assert profile.share("spike_work") >= 0.95, profile.describe()
    assert (profile.start_seconds, profile.duration_seconds) == (began, 3)
    assert comments_beyond_stock_files(profile, build("spike.c")) == []
    assert past(host, began + 3, began + 4).share("usual_work") >= 0.9


def test_past_window_equals_a_live_one(launch):
    host = launch.run(build("spike.c"))
    time.sleep(2)  # so that the start-up is in no second of the window
    request = host.begin(seconds=600)
    time.sleep(1)
    host.order("work 300")
    ended = host.order("child")
    earlier = past(host, "-2m")
    host.popen.stdin.close()  # which ends the program, and so the live window
    live = request.profile()

    def work(profile):
        return sorted((sample.stack, sample.labels["pid"], sample.value)
                      for sample in profile.select("burn"))
    assert work(earlier) == work(live)
    assert earlier.total(pid=ended) == pytest.approx(0.2e9, abs=0.03e9)


def test_window_that_is_partly_held_says_which_part(launch):
    host = launch.run(build("spike.c"), flags=["--history", "2s"])
    began = host.order("spike")
    profile = past(host, "-1h")
    assert profile.duration_seconds < 4.5
    start = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(profile.start_seconds))
    assert any(f"from {start} to" in text for text in profile.comments)
    refusal = host.get("profile", **{"from": began - 60, "to": began})
    assert refusal.status == 400 and "history" in refusal.text


@pytest.mark.embedded_only("with no thread, only a timer that runs can hear of a request")
def test_without_history_timers_run_only_for_requests(launch):
    host = launch.run(build("spike.c"), flags=["--history", "0"])
    host.order("work 50")
    assert resources.timer_count(host.pid) == 0
    request = host.begin(seconds=600)
    wait_until(lambda: resources.timer_count(host.pid) == 1, "a timer")
    request.connection.close()
    wait_until(lambda: resources.timer_count(host.pid) == 0, "the timer to go")
    refusal = host.get("profile", **{"from": "-1m"})
    assert refusal.status == 400 and "--history" in refusal.text


@pytest.mark.always_both
def test_without_history_a_request_has_its_own_window_and_no_more(launch):
    host = launch.run(build("attached.c"), flags=["--history", "0"])

    def samples_after(order):
        host.order(order)
        host.profile("threadcreate")  # for which every sample is read
        return host.metrics().total("pprofd_samples_total")

    samples_after("work 1")  # a supervised program has now been told of the rate
    assert samples_after("work 50") == samples_after("work 200")
    request = host.begin(seconds=600)
    used_ns = 1000 * (host.order("work 400") + host.order("thread 400"))
    host.popen.stdin.close()
    profile = request.profile()
    assert profile.total() == pytest.approx(used_ns, rel=0.1), profile.describe()
    assert profile.share("work") > 0.9, profile.describe()
