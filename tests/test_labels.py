"""Labels from pprofd.h reach the profiles, and a linked program can write profiles by itself."""

import errno

import pytest

from harness import Endpoint, Profile, build, free_port, go_pprof, wait_until
from harness.linking import LINK_FLAGS

pytestmark = pytest.mark.both_placements


@pytest.fixture(scope="module")
def program():
    return build("labelled.c", *LINK_FLAGS)


def profile_with(endpoint, route, *functions):
    def fetch():
        profile = endpoint.profile(route, seconds=1)
        return set(functions) <= profile.functions() and profile
    return wait_until(fetch, f"{functions} in a profile")


def await_sleeper(endpoint, *functions, **labels):
    """Waits for a dump in which one thread sleeps under these functions, with these labels."""
    def states():
        samples = endpoint.profile("threads").select(*functions, **labels)
        return [sample.labels["state"].startswith("blocked in ") for sample in samples]
    wait_until(lambda: states() == [True], f"{functions} with {labels}")


@pytest.mark.parametrize("route", ["profile", "wall"])
def test_each_sample_has_the_labels_of_its_moment(launch, program, route):
    host = launch.preload(program, env={"PPROFD_HZ": 250})
    host.order("threads")
    profile = profile_with(host, route, "search", "checkout", "between_requests")
    for function, value in (("search", "/search"), ("checkout", "/checkout"),
                            ("between_requests", None)):
        assert {(sample.labels["tenant"], sample.labels.get("route"))
                for sample in profile.select(function)} == {("acme", value)}
    assert not any("tenant" in sample.labels for sample in profile.select("main"))
    top = go_pprof("-top", "-tagfocus=route=/search", host.url(f"{route}?seconds=1")).stdout
    assert " search" in top and " checkout" not in top


@pytest.mark.always_both
def test_sleeping_thread_shows_its_labels(launch, program):
    host = launch.preload(program)
    host.order("threads")
    await_sleeper(host, "await_reply")
    profile = host.profile("wall", seconds=1)
    assert profile.total("await_reply", route='/slow "é" =') > 0.9e9
    assert 'label route=/slow "é" =\n' in host.get("threads", debug=2).text


@pytest.mark.always_both
def test_forked_child_keeps_its_labels(launch, program):
    host = launch.preload(program)
    child = host.order("fork")
    profile = profile_with(host, "profile", "search")
    assert profile.total("search", pid=child, role="worker", route="/search") == (
        profile.total("search"))


@pytest.mark.embedded_only("a supervised program is profiled from its start")
def test_thread_that_is_older_than_the_profiler(launch, program):
    host, port = launch.plain(program), free_port()
    host.order("threads")
    host.order("forker")
    host.order("flood 1")
    assert host.order(f"start {port}") == 0
    endpoint = Endpoint(f"127.0.0.1:{port}")
    assert profile_with(endpoint, "profile", "search").total("search", tenant="acme") > 0
    await_sleeper(endpoint, "main", request="0")
    child = host.order("fork_from_older_thread")
    await_sleeper(endpoint, "await_fork", pid=child, role="forker")


def test_overflow_is_visible(launch, program):
    host = launch.preload(program)
    accepted = host.order("flood 10000")
    assert 3000 < accepted < 4096
    await_sleeper(host, "main", request="[overflow]")
    assert host.metrics()["pprofd_label_overflows_total"] == 10000 - accepted
    assert host.order("flood 5") == 5, "values that had room still work"


@pytest.mark.parametrize("name, milliseconds, sample_type, function", [
    ("profile", 700, "cpu", "search"),
    ("profile", 0, "cpu", "search"),
    ("wall", 300, "wall", "await_reply"),
    ("threads", 0, "threads", "await_reply"),
    ("threadcreate", 0, "threadcreate", "start_threads"),
    ("heap", 0, "inuse_space", None),
])
def test_profile_is_written_to_a_descriptor(launch, workdir, program, name, milliseconds,
                                            sample_type, function):
    host = launch.preload(program, name, milliseconds)
    host.order("threads")
    profile_with(host, "profile", "search")
    await_sleeper(host, "await_reply")
    assert host.order("write 0") == 0
    profile = Profile((workdir / name).read_bytes())
    assert profile.default_type == sample_type
    assert profile.total(function) > 0 if function else "--heap" in "".join(profile.comments)
    if milliseconds:
        assert profile.duration_seconds == pytest.approx(milliseconds / 1000)
    host.metrics()


@pytest.mark.always_both
def test_writing_says_why_it_cannot(launch, workdir, program):
    host = launch.preload(program, "absent", 0, "wall", 0, "threads", 5, "threads", 0,
                          "profile", 60000, env={"PPROFD_HISTORY": 0})
    assert host.order("write 0") == -errno.ENOENT
    assert host.order("write 1") == host.order("write 2") == -errno.EINVAL
    assert host.order("write_nowhere") == -errno.EBADF
    assert host.order("write_in_child 3") == -errno.ENOTSUP
    host.order("write_on_a_thread 4")
    wait_until(lambda: host.metrics()["pprofd_sampling_hz"] > 0, "the window to open")
    assert host.order("stop_and_join") == 0
    assert Profile((workdir / "profile").read_bytes()).duration_seconds < 30
    assert host.order("write 3") == -errno.ENOTCONN
