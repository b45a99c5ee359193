"""`pprofd open FILE`. tests/test_top.py has the reader's refusals."""

import gzip
import json
import os
import signal
import urllib.request

import pytest

from harness import PPROFD, Profile, build, go_pprof, run
from harness.daemon import symbols
from harness.pprof_files import (GO_KINDS, exact_unit, go_difference, go_profile, go_rows, made_up,
                                 open_file, rows, save, string, top)
from harness.wire import ProfileMessage


def routes(server):
    return [kind["route"] for kind in json.loads(server.get("status").text)["profiles"]]


def fetch(server, route):
    """Without the rules for scrapers, which a file need not have obeyed."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            server.url(route)) as answer:
        return ProfileMessage.FromString(gzip.decompress(answer.read()))


@pytest.mark.parametrize("kind", GO_KINDS)
def test_go_sees_the_same_as_in_the_file(launch, kind):
    server = open_file(launch, go_profile(kind))
    assert routes(server)[0] == {"goroutine": "threads"}.get(kind, kind)
    expected = go_rows(go_profile(kind), exact_unit(kind))
    assert expected and go_rows(server.url(kind), exact_unit(kind)) == expected
    assert f"/debug/pprof/{routes(server)[0]}'" in server.get("").text
    assert server.get("wall").status == 404


def test_a_difference_is_served_with_its_base(launch, workdir):
    path = go_difference(workdir)
    server = open_file(launch, path)
    assert "of 2s total" in go_pprof("-top", "-unit=s", server.url("profile")).stdout
    assert rows(top(server.address)) == rows(top(path))


def test_our_own_profile_reads_back(launch, workdir):
    run(PPROFD, "run", "--output", workdir / "cpu", build("attached.c"), input="work 300\n")
    original = Profile((workdir / "cpu").read_bytes())
    server = open_file(launch, workdir / "cpu")
    served = server.profile(seconds=3600)

    def samples(profile):
        return sorted(([frame[:5] for frame in sample.frames], list(sample.values.items()),
                       sorted(sample.labels.items())) for sample in profile.samples)

    assert samples(served) == samples(original) != []
    for field in "comments", "period", "start_seconds", "duration_seconds", "types":
        assert getattr(served, field) == getattr(original, field)
    assert served.mappings[0] == original.mappings[0]
    assert server.profile(pid=original.samples[0].labels["pid"]).total() == original.total()
    assert server.profile(pid=2**30).total() == 0
    assert rows(top(server.address)) == rows(top(workdir / "cpu"))
    assert "holds one profile" in server.get("profile", **{"from": "-1m"}).text
    os.kill(server.pid, signal.SIGTERM)
    assert server.wait() == 0


@pytest.mark.parametrize("kind", ["mutex", "block"])
def test_our_lock_profiles_are_told_apart(launch, workdir, kind):
    run(PPROFD, "run", "--locks", "--profile", kind, "--output", workdir / "file",
        build("contention.c"), input="contend 0\n")
    assert routes(open_file(launch, workdir / "file"))[0] == kind


def test_other_sample_types_and_labels(launch, workdir):
    message = made_up({"main;a+b": [7, 70], "main": [2, -20]},
                      [("misses", "count"), ("stalls", "cycles")])
    message.sample[0].label.add(key=string(message, "size"), num=64,
                                num_unit=string(message, "bytes"))
    message.sample[0].label.add(key=string(message, "query"), str=string(message, "a=1\nb=2"))
    server = open_file(launch, save(workdir / "file", message))
    assert routes(server) == ["profile"]
    assert server.get("profile", format="folded").text == "main;a;b 70\nmain -20\n"
    assert server.get("profile", format="folded", sample_index="misses").text == (
        "main;a;b 7\nmain 2\n")
    served = fetch(server, "profile")
    text = served.string_table
    assert [(text[each.type], text[each.unit]) for each in served.sample_type] == [
        (b"misses", b"count"), (b"stalls", b"cycles")]
    assert {text[label.key]: text[label.str] for label in served.sample[0].label} == {
        b"size": b"64 bytes", b"query": b"a=1 b=2"}


def test_symbol_names_an_address_that_is_in_one_function(launch, workdir):
    message = made_up({"main;outer+inlined;one;other": 1})
    for number in 1, 2:
        message.mapping.add(id=number, memory_start=0x1000, memory_limit=0x2000,
                            filename=string(message, f"/bin/{number}"))
    for location, place in zip(message.location, [(2, 0x1300), (1, 0x1300), (1, 0x1200),
                                                  (1, 0x1100)]):
        location.mapping_id, location.address = place
    server = open_file(launch, save(workdir / "file", message))
    assert symbols(server, [0x1100, 0x1101, 0x1200, 0x1300]) == {0x1100: "main", 0x1200: "outer"}


def test_deep_stack(launch, workdir):
    stack = "main;" + "down;" * 100_000 + "leaf"
    server = open_file(launch, save(workdir / "file", made_up({stack: 3})))
    assert server.get("profile", format="folded").text == f"{stack} 3\n"
    assert len(fetch(server, "profile").sample[0].location_id) == 100_002


def test_goroutines_as_text(launch):
    server = open_file(launch, go_profile("goroutine"))
    total = sum(own for own, _ in go_rows(go_profile("goroutine")).values())
    for debug in 1, 2:
        assert server.get("goroutine", debug=debug).text.startswith(
            f"goroutine profile: total {total}\n")


def test_token(launch, workdir):
    (workdir / "token").write_text("sesame")
    server = open_file(launch, go_profile("heap"), "--token-file", workdir / "token")
    assert server.get("heap").status == 401
    assert "main.keep" in rows(top("--profile", "heap", "--token-file", workdir / "token",
                                   server.address))


def test_no_profile(workdir):
    (workdir / "text").write_text("main;work 12\n")
    for name, cause in ("text", "is not a pprof profile"), ("missing", "No such file"):
        result = run(PPROFD, "open", "--listen", "0", workdir / name, check=False)
        assert result.returncode == 1 and cause in result.stderr
