"""Samples carry the trace and the span that their thread was in."""

import errno
import re

import pytest

from harness import ROOT, build, machine, made_up, otlp, receivers, wait_until
from harness.daemon import Host, open_store, stored_profile
from harness.made_up import sample

receive, serve = receivers.receive, made_up.serve

EVER = {"from": "-1h"}
FIRST, SECOND, CHURNED = ("aa" * 16, f"{1:016x}"), ("bb" * 16, f"{2:016x}"), "cc" * 16
SPANS = {"in_first": FIRST, "in_second": SECOND, "in_none": (None, None)}
CONTEXT = ROOT / "tests/programs/spans/context.c"
DESCRIPTORS, CALLS = (f"-mtls-dialect={name}" for name in (
    ("desc", "trad") if machine.processor == "aarch64" else ("gnu2", "gnu")))
# Without spare static room, a library's variables get a block of their own in each thread.
NO_STATIC_ROOM = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=0"}


def library(*flags):
    return build("spans/context.c", "-shared", "-fPIC", *flags, name="context.so")


def traced(*flags):
    return build("spans/traced.c", "-Wl,--no-as-needed", *flags)


WAYS = {
    "call": lambda: [traced()],
    "program": lambda: [traced(CONTEXT, "-Wl,--export-dynamic-symbol=otel_thread_ctx_v1")],
    "linked descriptor": lambda: [traced(library(DESCRIPTORS))],
    "linked initial-exec": lambda: [traced(library("-ftls-model=initial-exec"))],
    "used by the program": lambda: [traced(CONTEXT, "-DUSES_ONLY", library("-DDEFINES_ONLY"))],
    "loaded descriptor": lambda: [traced(), library(DESCRIPTORS)],
    "loaded call": lambda: [traced(), library(CALLS)],
    "loaded symbolic descriptor": lambda: [traced(), library(DESCRIPTORS, "-Wl,-Bsymbolic")],
    "loaded symbolic call": lambda: [traced(), library(CALLS, "-Wl,-Bsymbolic")],
}


def span_of(entry):
    return entry.labels.get("trace_id"), entry.labels.get("span_id")


def assert_spans_are_right(profile, span_of=span_of):
    for function, span in SPANS.items():
        assert {span_of(entry) for entry in profile.select(function)} == {span}, function


def start(launch, way="call", flags=(), **options):
    return launch.run(*WAYS[way](), flags=["--hz", 250, *flags], env=NO_STATIC_ROOM, **options)


@pytest.mark.both_placements
@pytest.mark.parametrize("way", WAYS)
def test_each_sample_has_its_span_running_or_asleep(launch, way):
    host = start(launch, way)
    host.order("stay 221")
    wait_until(lambda: host.profile("threads").select("read_line", trace_id="dd" * 16,
                                                      span_id=f"{7:016x}"), "the sleeper's span")
    host.order("interleave 200")
    assert_spans_are_right(host.profile(**EVER))


@pytest.mark.parametrize("way, flags", [("call", []), ("program", ["--supervise"])])
def test_two_interleaved_traces_get_their_shares(launch, way, flags):
    host = start(launch, way, flags)
    host.order("interleave 3000")
    truth = {name: float(used) for name, used in re.findall(r"(in_\w+) (\S+)", host.stdout)}
    whole = host.profile(**EVER)
    for function, (trace, span) in (("in_first", FIRST), ("in_second", SECOND)):
        own = host.profile(trace_id=trace)
        print(function, own.total() / 1e9, truth[function])
        assert own.total() == whole.total(trace_id=trace) == host.profile(span_id=span).total()
        assert own.total() / 1e9 == pytest.approx(truth[function], rel=0.05), own.describe()


@pytest.mark.both_placements
def test_open_windows_and_wall_time(launch):
    host = start(launch)
    host.order("stay 221")
    requests = [host.begin(route, seconds=1.5, **query) for route, query in (
        ("profile", {}), ("profile", {"trace_id": FIRST[0]}), ("wall", {"trace": "DD" * 16}))]
    host.order("interleave 100")
    whole, first, waiting = (request.profile() for request in requests)
    assert all(span_of(entry) == FIRST for entry in whole.select("in_first") + first.samples)
    assert waiting.total() == pytest.approx(1.5e9, rel=0.1)
    assert host.profile("wall", trace_id="dd" * 16).total("read_line") > 0


@pytest.mark.both_placements
@pytest.mark.parametrize("way", ["call", "loaded call"])
def test_forked_child_stays_in_its_span(launch, way):
    host = start(launch, way)
    host.order("stay 221")
    host.order("child 200")
    profile = host.profile(**EVER)
    assert profile.total("in_child", trace_id="dd" * 16) == profile.total("in_child") > 0


@pytest.mark.both_placements
def test_bad_records_and_ids_give_no_span(launch):
    host = start(launch, "loaded descriptor")
    host.order("mislead 300")
    profile = host.profile(**EVER)
    assert profile.total("mislead") > 2e8 and not profile.label_values("trace_id")
    assert host.order("half") == -errno.EINVAL


def test_a_million_spans_leave_the_labels_alone(launch):
    host = start(launch)
    host.order("churn 1000000")
    profile, metrics = host.profile(trace_id=CHURNED), host.metrics()
    assert len(profile.label_values("span_id")) >= profile.total() / profile.period / 2 > 5
    assert metrics["pprofd_label_overflows_total"] == metrics["pprofd_store_overflows_total"] == 0


def test_spans_reach_receivers_the_store_and_a_file(launch, receive):
    to_otlp, to_pyroscope = receive("otlp"), receive("pyroscope")
    host = start(launch, flags=["--store", "store", "--output", "cpu.pb.gz", *to_otlp.flags(60),
                                *to_pyroscope.flags(60)])
    host.order("interleave 200")
    expected = host.profile(trace_id=FIRST[0]).total()
    host.popen.stdin.close()
    assert host.wait() == 0
    assert_spans_are_right(to_pyroscope.profiles()[0])
    assert_spans_are_right(to_otlp.profiles()[0], lambda entry: entry.link or (None, None))
    for source in "store", "cpu.pb.gz":
        viewer = open_store(launch, source)
        assert_spans_are_right(stored_profile(viewer))
        assert otlp.fetch(viewer, trace_id=FIRST[0]).total() == expected > 0


def test_daemon_finds_a_trace_of_an_earlier_run(launch):
    host = Host(launch, "--store", "store")
    for trace, milliseconds in (FIRST[0], 200), (None, 1):
        service = host.start("shop", traced())
        service.order(f"interleave {milliseconds}" if trace else "churn 1")
        wait_until(lambda: host.daemon.get("profile", target="shop", trace_id=FIRST[0]).profile
                   .total("in_first"), "the trace")
        if trace:
            service.popen.stdin.close()
            service.wait()


@pytest.mark.parametrize("query, found", [
    ({"trace_id": f" {'AB' * 16} "}, "long"), ({"trace": "cd" * 8}, "short"),
    ({"trace_id": f"00-{'ab' * 16}-{'99' * 8}-01"}, "long"), ({"span": "22" * 8}, "short"),
    ({"trace_id": "ab" * 16, "span_id": "22" * 8}, None)])
def test_ids_as_people_paste_them(serve, query, found):
    server = serve(sample("long", labels=f"trace_id={'ab' * 16}|span_id={'11' * 8}|"),
                   sample("short", labels=f"trace_id={'cd' * 8:0>32}|span_id={'22' * 8}|"),
                   sample("none"))
    profile = server.profile(seconds=0.001, **query)
    assert profile.functions() == ({found} if found else set())
    assert any("no sample" in comment for comment in profile.comments) == (not found)


def test_bad_requests_for_a_trace(serve):
    server = serve()
    for route, query, cause in (("profile", {"trace_id": "abc"}, "32 or 16 hexadecimal"),
                                ("profile", {"trace_id": "0" * 32}, "not all 0"),
                                ("wall", {"span_id": "g" * 16}, "span_id=gggg"),
                                ("heap", {"trace_id": "a" * 32}, "heap has no spans")):
        response = server.get(route, **query)
        assert response.status == 400 and cause in response.text


def test_large_profile_loses_spans_before_any_other_label(serve):
    server = serve(*(sample("main", f"f{i % 10}", thread=f"t{i % 3}", values=(i + 1,),
                            labels=f"trace_id={i + 1:032x}|span_id={i + 1:016x}|route=r{i % 2}|")
                     for i in range(20000)))
    profile = server.profile("threadcreate")
    assert profile.total(route="r1") == sum(range(2, 20001, 2)) and not profile.total("[folded]")
    assert profile.label_values("thread") == {"t0", "t1", "t2"}
    assert f"{20000:016x}" in profile.label_values("span_id")
