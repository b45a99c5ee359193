"""The routes over the real profiler, used as scrapers and slow clients use them."""

import contextlib
import json
import re

import pytest

from harness import build, wait_until
from harness.resources import private_bytes

pytestmark = pytest.mark.both_placements

MIB = 1 << 20


@pytest.fixture
def host(launch):
    host = launch.run(build("known_load.c"))
    host.send("split 600000")
    wait_until(lambda: host.profile("threads").select("split_thread"), "the load to begin")
    return host


@pytest.mark.always_both
def test_every_listed_route_gives_a_valid_profile_at_once(host):
    listed = json.loads(host.get("status").body)["profiles"]
    requests = [host.request(entry["route"], **({"seconds": 1} if entry["windowed"] else {}))
                for entry in listed]
    for entry, request in zip(listed, requests):
        profile = request.profile()
        if entry["route"] in ("profile", "wall", "threads", "goroutine"):
            assert profile.select("split_thread", pid=host.pid), profile.describe()
        if not entry["on"]:
            assert not profile.samples and entry["flag"] in " ".join(profile.comments)


def test_folded_stacks_and_symbols_agree_with_the_profile(host):
    frames = {frame.address: frame.name for sample in host.profile(seconds=1).samples
              for frame in sample.frames if frame.name.startswith("split_") and not frame.inlined}
    assert frames
    answer = host.get("symbol", method="POST", body="+".join(map(hex, frames))).text
    assert answer.splitlines()[1:] == [f"{address:#x} {name}" for address, name in frames.items()]
    folded = host.get("profile", seconds=1, format="folded").text
    assert re.search(r";split_thread;split_large\b.* [1-9]\d*$", folded, re.MULTILINE)


def test_unfinished_requests_do_not_grow_the_server(host):
    start = b"POST /debug/pprof/symbol HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    host.profile(seconds=0.2)
    gatherer = host.gatherer_pid
    before = private_bytes(gatherer)
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(host.connect()).sendall(start % MIB + b" " * (MIB // 2))
        assert host.profile(seconds=0.5).select("split_thread")
        assert private_bytes(gatherer) - before < 28 * MIB
    wait_until(lambda: private_bytes(gatherer) - before < 8 * MIB, "the memory to be given back")
