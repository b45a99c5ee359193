"""`pprofd top`, and the reader of pprof files behind it."""

import collections
import contextlib
import gzip
import http.server
import os
import pty
import random
import re
import signal
import subprocess
import threading
import urllib.parse

import pytest

from harness import PPROFD, build, free_port, run, wait_until
from harness.pprof_files import (GO_KINDS, Row, exact_unit, go_difference, go_profile, go_rows,
                                 made_up, rows, save, string, top)
from harness.process import environment

MIB = 1 << 20
HEAP = (("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"),
        ("inuse_space", "bytes"))
ESCAPES = "\x1b]0:title\x07\x1b[2J\x9b31m\udc9b\r\n"
CONTROL = re.compile("[\0-\t\v-\x1f\x7f-\x9f]")
FAILED, USAGE, GREW = 1, 2, 3


@pytest.fixture
def file(tmp_path):
    """Saves a made-up profile."""
    paths = (tmp_path / f"{number}.pb.gz" for number in range(1000))
    return lambda *arguments, **options: save(next(paths), made_up(*arguments, **options))


def refusal(*arguments, status=FAILED):
    result = top(*arguments, check=False)
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    return result.stderr


def test_self_and_total(file):
    result = top(file({"main;walk;walk;walk+visit": 50, "main;walk;walk": 20, "main;visit": 25,
                       "": 5}, comments=["made up"]))
    assert result.stdout.startswith("1.00 s of cpu\n# made up\n")
    assert list(rows(result).items()) == [
        ("visit", Row("0.75 s", 75, "0.75 s", 75)), ("walk", Row("0.20 s", 20, "0.70 s", 70)),
        ("[unknown]", Row("0.05 s", 5, "0.05 s", 5)), ("main", Row("0.00 s", 0, "0.95 s", 95))]


@pytest.mark.parametrize("kind", GO_KINDS)
def test_agrees_with_go_on_its_profiles(kind):
    expected = go_rows(go_profile(kind), exact_unit(kind))
    whole = sum(own for own, _ in expected.values())
    found = rows(top(go_profile(kind)))
    assert whole > 0 and found.keys() == expected.keys()
    for name, row in found.items():
        assert (row.self_share, row.total_share) == pytest.approx(
            [100 * value / whole for value in expected[name]], abs=0.051), name


def test_a_difference_keeps_its_base(tmp_path):
    path = go_difference(tmp_path)
    result = top(path)
    assert "shares are of its base's total, 2.00 s" in result.stdout
    assert rows(result) == {
        "parse": Row("1.00 s", 50, "1.00 s", 50), "gone": Row("-0.60 s", -30, "-0.60 s", -30),
        "new": Row("0.10 s", 5, "0.10 s", 5), "main": Row("0.00 s", 0, "0.50 s", 25)}
    for sources in (path, tmp_path / "after"), (tmp_path / "before", path):
        assert f"{path} is a difference already" in refusal("--fail-above", 5, "--base", *sources)


def test_other_sample_types(file):
    types = [(f"event{index}", "flits") for index in range(6)]
    result = top(file({"a": [1, 1, 1, 1, 1, 30], "b": [9, 9, 9, 9, 9, -10]}, types))
    assert result.stdout.startswith("20 flits of event5\n# of the file's 6 sample types")
    assert rows(result) == {"a": Row("30", 75, "30", 75), "b": Row("-10", -25, "-10", -25)}


def test_a_heap_file_is_also_allocs(file):
    path = file({"keep": [1, MIB, 1, MIB], "churn": [3, 3 * MIB, 0, 0]}, HEAP)
    assert rows(top(path)) == {"keep": Row("1.0 MiB", 100, "1.0 MiB", 100)}
    assert rows(top("--profile", "allocs", path))["churn"].self_share == 75
    assert 'holds "heap", and not "wall"' in refusal("--profile", "wall", path)


def test_locations_without_names(tmp_path):
    message = made_up({"_ZN3app5parseEv": 1})
    message.function[0].system_name, message.function[0].name = message.function[0].name, 0
    message.mapping.add(id=5, memory_start=0x7000, memory_limit=0x9000, file_offset=0x1000,
                        filename=string(message, "/lib/libfoo.so"))
    for number, (mapping, address) in enumerate([(5, 0x7a40), (0, 0x1234), (0, 0)], 1):
        message.location.add(id=number, mapping_id=mapping, address=address)
        message.sample.add(location_id=[number], value=[1, 10**7])
    result = top(save(tmp_path / "file", message))
    assert set(rows(result)) == {"app::parse", "libfoo.so+0x1a40", "0x1234", "[unknown]"}
    assert "3 of the file's 4 locations have no name" in result.stdout


def test_locations_at_one_address_keep_their_inlining(tmp_path):
    message = made_up({f"outer{index}+inner{index}": 1 for index in range(50)})
    message.mapping.add(id=1, memory_start=0x1000, memory_limit=0x2000)
    for location in message.location:
        location.mapping_id, location.address = 1, 0x1100
    assert [row.total_share for row in rows(top(save(tmp_path / "file", message))).values()] == (
        [2] * 100)


def test_deep_stack(file):
    found = rows(top(file({"main;" + "down;" * 100_000 + "leaf": 1})))
    assert {name: row.total_share for name, row in found.items()} == dict.fromkeys(
        ["main", "down", "leaf"], 100)


def test_plain_piped_and_in_several_members(file):
    expected = top(path := file({"a": 3, "a;b": 1})).stdout.encode()
    plain = gzip.decompress(path.read_bytes())
    for data in plain, gzip.compress(plain[:9]) + gzip.compress(plain[9:]):
        assert top("/dev/stdin", input=data, text=False).stdout == expected


@pytest.mark.parametrize("damage, cause", [
    (lambda m: m.sample[0].location_id.append(9), "refers to location 9"),
    (lambda m: m.location[0].line.add(function_id=9), "refers to function 9"),
    (lambda m: setattr(m.location[0], "mapping_id", 9), "refers to mapping 9"),
    (lambda m: m.location.add(id=m.location[0].id), "which is repeated"),
    (lambda m: m.function.add(id=0), "which is reserved"),
    (lambda m: m.sample[0].value.pop(), "1 values for 2 types"),
    (lambda m: setattr(m.function[0], "filename", -1), "refers to a string"),
    (lambda m: m.comment.append(len(m.string_table)), "refers to a string"),
    (lambda m: m.sample[0].label.add(num_unit=99), "refers to a string"),
    (lambda m: m.ClearField("string_table"), "has no strings"),
    (lambda m: m.ClearField("sample_type"), "is not a pprof profile"),
])
def test_damaged_message(tmp_path, damage, cause):
    damage(message := made_up({"a": 1}))
    assert cause in refusal(save(tmp_path / "file", message))


@pytest.mark.parametrize("make, cause", [
    (lambda: b"", "is empty"),
    (lambda: b"main;work 12\n", "it is text"),
    (lambda: b"\x7fELF\2\1\1\0", "it is a program"),
    (lambda: gzip.compress(made_up({"a": 1}).SerializeToString())[:-12], "is truncated"),
    (lambda: gzip.compress(b"abc")[:-8] + bytes(8), "gzip data is not valid"),
    (lambda: gzip.compress(bytes(MIB)) * 10_000, "128 MiB for a profile once decompressed"),
    pytest.param(lambda: gzip.compress(b"\x12\0" * MIB) * 60, "512 MiB of memory",
                 marks=pytest.mark.slow),
])
def test_no_profile(tmp_path, make, cause):
    (tmp_path / "file").write_bytes(make())
    assert cause in refusal(tmp_path / "file")


def test_too_large_or_missing(tmp_path):
    with open(tmp_path / "large", "wb") as large:
        large.truncate(128 * MIB + 1)
    assert "over the limit of 128 MiB" in refusal(tmp_path / "large")
    assert "over the limit of 128 MiB" in refusal("/dev/zero")
    assert "No such file" in refusal(tmp_path / "missing.pb.gz")


def test_a_file_cannot_control_the_terminal(file):
    types = [("samples", "count"), ("\x1b[1mtype", "\x9b1munit")]
    before = file({"a": 1000}, types, comments=[ESCAPES.replace("\udc9b", "")])
    after = file({f"evil{ESCAPES}": 1000}, types)
    for arguments in [before], [after], ["--base", before, "--fail-above", 1, after]:
        result = top(*arguments, check=False, text=False)
        text = (result.stdout + result.stderr).decode()
        assert "[2J" in text and not CONTROL.search(text)


def gate(base, now, limit="5%"):
    return top("--base", base, "--fail-above", limit, now, check=False)


def test_what_changed(file):
    result = top("--base", file({"main;a": 200, "main;b": 790, "main;gone": 10}),
                 file({"main;a": 1000, "main;b": 1000}))
    assert [line.split() for line in result.stdout.splitlines()[4:-1]] == [
        "+8.00 s 50.0% +30.0%* +8.00 s 50.0% +30.0%* a".split(),
        "+2.10 s 50.0% -29.0%* +2.10 s 50.0% -29.0%* b".split(),
        "-0.10 s 0.0% -1.0%* -0.10 s 0.0% -1.0%* gone".split(),
        "0.00 s 0.0% +0.0% +10.00 s 100.0% +0.0% main".split()]


@pytest.mark.parametrize("base, now, limit, status, verdict", [
    ((200, 800), (300, 700), "5%", GREW, "a grew from 20.0% to 30.0% (self)"),
    ((200, 800), (300, 700), " 9.5 ", GREW, "by more than 9.5%"),
    ((200, 800), (300, 700), "10%", 0, "no function's share grew"),
    ((200, 800), (2000, 8000), "0", 0, "no function's share grew"),
    ((4, 16), (6, 14), "5%", 0, "within sampling error"),
    ((1, 9999), (1, 4), "5%", 0, "within sampling error"),
    ((0, 0), (3, 7), "5%", FAILED, "the base has no samples"),
])
def test_fail_above(file, base, now, limit, status, verdict):
    result = gate(*(file(dict(zip("ab", counts))) for counts in (base, now)), limit)
    assert result.returncode == status and verdict in result.stderr, result.stderr


def test_growth_that_is_spread_over_callees(file):
    def profile(each):
        return file({"rest": 10_000} | {f"parse;step{index}": each for index in range(10)})
    result = gate(profile(100), profile(400))
    assert result.returncode == GREW
    assert result.stderr == "pprofd: parse grew from 9.1% to 28.6% (total), by more than 5%\n"


def test_unsampled_time_is_no_function(file):
    assert gate(file({"a": 1000}), file({"a": 700, "[unsampled]": 300})).returncode == 0


def test_the_heap_is_judged_by_its_samples_and_not_its_blocks(file):
    def heap(a, b, rate):
        return file({"a": [0, 0, a * MIB // 16, a * MIB], "b": [0, 0, b * MIB // 16, b * MIB]},
                    HEAP, period=("space", "bytes", rate))
    assert gate(heap(1, 3, MIB // 2), heap(2, 2, MIB // 2)).returncode == 0
    assert gate(heap(1, 3, 1024), heap(2, 2, 1024)).returncode == GREW


def test_chance_alone_seldom_fails_among_many_functions(file):
    """Tested one by one at 1%, these 60 functions would fail about a third of the pairs."""
    generator = random.Random(1)
    names = [f"f{index}" for index in range(60)]
    files = [file(collections.Counter(generator.choices(names, k=6000))) for _ in range(101)]
    statuses = [gate(base, now, "0").returncode for base, now in zip(files, files[1:])]
    assert set(statuses) <= {0, GREW} and statuses.count(GREW) <= 1


def test_mistakes(file):
    path = file({"a": 1})
    for flags, cause in [(["--fail-above", "5%"], "needs --base"),
                         (["--base", path, "--fail-above", "nan"], "not a percentage"),
                         (["--base", path, "--fail-above", "5x"], "not a percentage"),
                         (["--from", "noon"], "not an instant"),
                         (["--from", "-5m"], "takes no window"),
                         (["--base-from", "-5m"], "takes no window"),
                         (["--from", "-5m", "--to", "now", "--seconds", 1], "not all three")]:
        assert cause in refusal(*flags, path, status=USAGE)
    assert "cannot compare" in refusal("--base", file({"a": [1] * 4}, HEAP), path)


@contextlib.contextmanager
def server(status, body, release=None, like_go=False):
    """Gives one answer to all, after `release` is set. Yields its address and the paths asked."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(urllib.parse.unquote(self.path))
            if release:
                release.wait(60)
            self.send_response(status)
            if not like_go:
                self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.server_port}", asked
        finally:
            listener.shutdown()


def test_server_that_keeps_no_past_is_not_believed():
    with server(200, made_up({"a": 1}).SerializeToString(), like_go=True) as (address, _):
        assert list(rows(top(address))) == ["a"]
        refusal = run(PPROFD, "top", "--from", "-5m", address, check=False)
    assert refusal.returncode == FAILED and "keeps no past" in refusal.stderr


@pytest.mark.parametrize("source, flags, path", [
    ("{port}", "", "/debug/pprof/profile?full=1"),
    (" :{port} ", "--seconds 2m", "/debug/pprof/profile?seconds=120&full=1"),
    ("HTTP://{address}/app/", "--target a/b", "/app/debug/pprof/profile?target=a/b&full=1"),
    ("{address}/debug/pprof/ui?target=x#zoom", "--to -5m",
     "/debug/pprof/profile?target=x&to=-5m&seconds=60&full=1"),
    ("{address}/debug/pprof/profile?seconds=1", "--seconds 9",
     "/debug/pprof/profile?seconds=1&full=1"),
    ("{address}", "--from 2026-03-01T12:00:00+02:00",
     "/debug/pprof/profile?from=2026-03-01T12:00:00+02:00&full=1"),
    ("http://{address}/cpu.pb.gz", "", "/cpu.pb.gz"),
])
def test_what_is_asked_of_a_server(source, flags, path):
    with server(200, made_up({"a": 1}).SerializeToString()) as (address, asked):
        source = source.format(address=address, port=address.partition(":")[2])
        result = top(*flags.split(), source, env={"http_proxy": f"127.0.0.1:{free_port()}"})
    assert asked == [path] and set(rows(result)) == {"a"} and result.stderr == ""


def test_a_servers_errors():
    with server(500, f"bad{ESCAPES}luck\n".encode(errors="surrogateescape")) as (address, _):
        text = top(f"http://user:secret@{address}", check=False, text=False).stderr.decode()
    assert re.fullmatch(f"pprofd: {address} answered 500: bad.*luck\n", text)
    assert not CONTROL.search(text)
    with server(200, b"<html>") as (address, _):
        assert "is not a pprof profile" in refusal(address)
    assert "Connection refused" in refusal(free_port())
    assert "must begin with http" in refusal("file:///dev/null")


def test_a_terminal_gets_progress_and_the_first_rows():
    release, (ours, theirs) = threading.Event(), pty.openpty()
    body = made_up({f"f{index}": 1 for index in range(40)}).SerializeToString()
    with server(200, body, release) as (address, _), open(ours, "rb", 0) as screen:
        with subprocess.Popen([PPROFD, "top", "--seconds", "600", address], stdout=theirs,
                              stderr=theirs, env=environment()):
            os.close(theirs)
            shown = b""
            while not re.search(rb"recording: \d+ of 600 s", shown):
                shown += screen.read(4096)
            release.set()
            while b"and 10 more" not in shown:
                shown += screen.read(4096)


def test_a_live_program_on_a_socket_with_a_token(launch, workdir):
    (workdir / "token").write_text("sesame\n")
    address = f"unix:{workdir}/socket"
    host = launch.run(build("attached.c"), address=address,
                      flags=["--token-file", workdir / "token"])
    host.order("work 500")
    assert "--token-file" in refusal("--from", "-5m", address)
    for source in address, workdir / "socket":
        found = rows(top("--from", "-5m", "--token-file", workdir / "token", source))
        assert found["work"].total_share > 50


def test_a_store_explains_a_killed_program(launch, workdir):
    store = workdir / "store"
    host = launch.plain(PPROFD, "run", "--listen", "0", "--store", store, "--name", "leaky",
                        "--heap", "--heap-rate", "1", "--", build("heap/blocks.c", "-fno-builtin"))
    host.order("keep_large 200")
    host.order("churn_large 600")

    def table(kind):
        return rows(top("--profile", kind, store, check=False))

    wait_until(lambda: table("allocs").get("keep_large", Row(0, 0, 0, 0)).self_share == 25)
    pid = int(re.search(r"process (\d+) is running", top(store).stdout)[1])
    os.kill(pid, signal.SIGKILL)
    host.wait()
    ending = f"process {pid} was killed by signal 9 (SIGKILL)"
    wait_until(lambda: ending in top(store).stdout)
    assert next(iter(table("heap").items()))[0] == "keep_large"
    assert table("heap")["keep_large"].self_share > 99
    assert top("--from", "-1h", store).stdout.count(ending) == 1
    assert "Nothing changed" in top("--profile", "heap", "--base", store, store).stdout
    assert "nothing from that time" in refusal("--from", "-9h", "--to", "-8h", store)

    run(PPROFD, "run", "--listen", "0", "--store", store, "--name", "busy", build("attached.c"),
        input="work 300\n")
    listing = refusal(store)
    assert "/busy: process" in listing and f"/leaky: {ending}" in listing and "--target" in listing
    assert 'no service "other"' in refusal("--target", "other", store)
    for target in "busy", f"{os.getuid()}/busy":
        result = top("--target", target, store)
        assert rows(result)["work"].total_share > 50 and "exited with status 0" in result.stdout
