"""`format=otlp`, wherever profiles are served."""

import pytest

from harness import build, made_up, otlp
from harness.daemon import Host, open_store
from harness.made_up import PERIOD, sample

serve = made_up.serve

BRIEF = {"seconds": 0.001}
TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def weights(profile):
    totals = {}
    for entry in profile.samples:
        place = tuple((frame.name, frame.filename, frame.line) for frame in entry.frames)
        for type, value in entry.values.items():
            if value:
                totals[place, type] = totals.get((place, type), 0) + value
    return totals


def assert_same(endpoint, route, **query):
    expected, profile = endpoint.profile(route, **query), otlp.fetch(endpoint, route, **query)
    assert weights(profile) == weights(expected) != {}
    assert sorted(profile.types) == sorted(expected.types)
    assert (profile.default_type, profile.period) == (expected.default_type, expected.period)
    return profile


def test_every_route_says_what_pprof_does(serve):
    server = serve(sample("main|a.c|1", "f|a.c|7", values=(3 * PERIOD, 5, 0, 9), key=64),
                   sample("main|a.c|1", "!2", values=(PERIOD // 3, 1, 2, 0)), ("comment", "note"))
    kinds = set()
    for route in "profile wall threads goroutine threadcreate heap allocs mutex block".split():
        profile = assert_same(server, route, **(BRIEF if route in ("profile", "wall") else {}))
        assert (profile.name, profile.comments) == (route, ["note"])
        kinds.add((profile.types[0], profile.period_type))
    assert len(kinds) == 9, "a receiver tells profiles apart by their types"
    assert otlp.fetch(server, "heap").label_values("bytes") == {64}


def test_empty_profile_is_valid(serve):
    profile = otlp.fetch(serve(off=["heap"]), "heap")
    assert (profile.samples, len(profile.types)) == ([], 4)


def test_names_from_the_host_are_utf8_and_keys_are_distinct(serve):
    server = serve(sample("a\udcff", thread="cut\udce2", labels="k=v=1|k=again|thread.name=mine|=x|"
                          "empty=|pprof::a=1|bad\udcff=\udcfe|"), ("comment", "odd\udcff"))
    profile = otlp.fetch(server, "threadcreate")
    (only,) = profile.samples
    assert (only.stack, profile.comments) == (("a\ufffd",), ["odd\ufffd"])
    assert only.labels == {"thread.name": "cut\ufffd", "process.pid": 1, "k": "v=1",
                           "bad\ufffd": "\ufffd"}


def test_only_a_whole_pair_of_ids_becomes_a_link(serve):
    server = serve(sample("linked", labels=f"trace_id={TRACE}|span_id={SPAN.upper()}|"),
                   sample("alone", labels=f"span_id={SPAN}|"),
                   sample("short", labels=f"trace_id=4b|span_id={SPAN}|"))
    found = {entry.stack[0]: (entry.link, sorted(entry.labels.keys() & {"trace_id", "span_id"}))
             for entry in otlp.fetch(server, "threadcreate").samples}
    assert found == {"linked": ((TRACE, SPAN), []), "alone": (None, ["span_id"]),
                     "short": (None, ["span_id", "trace_id"])}


def test_large_profile_is_folded_with_its_total(serve):
    server = serve(*(sample("main", f"f{i}", values=(i + 1,)) for i in range(17000)))
    profile = otlp.fetch(server, "threadcreate")
    assert profile.total() == 17000 * 17001 // 2 and profile.total("[folded]") > 0


@pytest.mark.parametrize("flags", [[], ["--supervise"]], ids=["embedded", "supervised"])
def test_live_program_directly_and_through_the_daemon(launch, flags):
    host = Host(launch)
    service = host.start("shop", build("dying.c"), flags=["--heap", *flags])
    service.order("keep 8")
    service.order("work 200")
    profile = otlp.fetch(host.daemon, target="shop", **{"from": "-1h"})
    assert profile.share("main", "work") > 0.5 and profile.resource == {"service.name": "shop"}
    (frame,) = {frame._replace(address=0, line=0) for entry in profile.samples
                for frame in entry.frames if frame.name == "main"}
    assert frame.filename.endswith("dying.c") and "dying" in frame.mapping.filename
    assert assert_same(host.daemon, "heap", target="shop").total("keep") > 0


def test_store_and_file(launch):
    host = launch.run(build("dying.c"), flags=["--store", "store", "--output", "cpu.pb.gz"])
    host.order("work 200")
    host.send("quit 0")
    assert host.wait() == 0
    for source in "store", "cpu.pb.gz":
        assert assert_same(open_store(launch, source), "profile").total("work") > 0
