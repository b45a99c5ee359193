"""The routes, their parameters and their headers, over a made-up service."""

import json
import re
import signal
import urllib.parse

import pytest

from harness import build, go_pprof, made_up, run, wait_until
from harness.made_up import PERIOD, sample

serve = made_up.serve

HEAP = [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"),
        ("inuse_space", "bytes")]
LOCKS = [("contentions", "count"), ("delay", "nanoseconds")]
WALL = [("samples", "count"), ("wall", "nanoseconds")]
ROUTES = {
    "profile?seconds=0.01": ([("samples", "count"), ("cpu", "nanoseconds")], "cpu"),
    "wall?seconds=10ms": (WALL, "wall"),
    "/debug/fgprof?seconds=0.01": (WALL, "wall"),
    "threads": ([("threads", "count")], "threads"),
    "goroutine?seconds=600": ([("goroutine", "count")], "goroutine"),
    "threadcreate": ([("threadcreate", "count")], "threadcreate"),
    "heap?gc=1&target=other": (HEAP, "inuse_space"),
    "allocs": (HEAP, "alloc_space"),
    "mutex": (LOCKS, "delay"),
    "block": (LOCKS, "delay"),
}


@pytest.fixture(scope="module")
def program():
    """A real file with debug information: its module line, and the address of its main."""
    path = build("made_up_names.c", "-no-pie")
    address = int(re.search(r"(\w+) T main$", run("nm", path).stdout, re.MULTILINE)[1], 16)
    return ("module", 1, 0x400000, 0x500000, 0, path), address


def test_each_route_has_gos_types(serve):
    server = serve(sample("root", "leaf", values=(PERIOD, 2, 3, 4)))
    for route, (types, default) in ROUTES.items():
        profile = server.profile(route)
        assert (profile.types, profile.default_type) == (types, default), route
        assert [entry.stack for entry in profile.samples] == [("root", "leaf")], route
        assert (profile.duration_seconds > 0) == (types[0][0] == "samples"), route


def test_a_kind_that_is_not_built_appears_nowhere(serve):
    server = serve(kinds=("cpu", "heap"), off=("heap",))
    for route in ("wall", "/debug/fgprof", "goroutine", "mutex"):
        assert server.get(route).status == 404
    index = server.get().text
    assert "wall" not in index and "(off: start with --heap)" in index
    assert f"go tool pprof -top '{server.url('profile', seconds=10)}'" in index
    profiles = json.loads(server.get("status").body)["profiles"]
    assert [(entry["route"], entry["flag"], entry["on"]) for entry in profiles] == [
        ("profile", None, True), ("heap", "--heap", False), ("allocs", "--heap", False)]
    assert not server.profile("heap", seconds=3600).samples


def test_the_index_gives_commands_that_reach_this_server(serve, launch):
    path = launch.directory / "it's a; $socket"
    server = serve(address=f"unix:{path}")
    command = server.get().text.splitlines()[-1]
    assert run("sh", "-c", command).stdout == server.get("threads", debug=2).text != ""
    assert ";rm" not in server.get(headers={"Host": "a';rm"}).text
    proxied = server.get(target="it's", headers={"Host": "proxy:6061"}).text
    assert "pprof -top 'http://proxy:6061/debug/pprof/heap?target=it%27s'" in proxied
    assert "profile?seconds=10&target=it%27s'" in proxied


def test_errors_are_text_that_pprof_prints(serve):
    server = serve()
    for route, status, words in [("profile?seconds=soon", 400, "seconds=soon"),
                                 ("profile?seconds=2h", 400, "limit of 3600"),
                                 ("profile?hz=1000000", 400, "hz=1000000"),
                                 ("profile?format=%1b[2J%c2%9b%ff", 400, "format=?[2J \ufffd:"),
                                 ("profile?pid=7", 404, "no process 7"),
                                 ("trace", 404, "/debug/pprof/trace"),
                                 ("/debug/pprof/../../etc/passwd", 404, "no route")]:
        response = server.get(route)
        assert (response.status, response.headers["X-Go-Pprof"]) == (status, "1"), route
        assert response.headers["Content-Type"] == "text/plain; charset=utf-8"
        assert words in response.text


def test_methods(serve):
    server = serve()
    refused = server.get("profile", method="POST")
    assert (refused.status, refused.headers["Allow"]) == (405, "GET, HEAD")
    head = server.get("profile", method="HEAD", seconds=3600)
    assert (head.status, head.headers["Content-Type"]) == (200, "application/octet-stream")
    assert "Content-Length" not in head.headers
    assert server.get("profile", method="HEAD", seconds="x").status == 400
    assert int(server.get(method="HEAD").headers["Content-Length"]) == len(server.get().body)


def test_redirects_hold_behind_a_prefix(serve):
    server = serve()
    for path, expected in [("/", "/debug/pprof/"), ("/debug/pprof?a=b", "/debug/pprof/?a=b"),
                           ("/debug/pprof/ui/", "/debug/pprof/ui")]:
        response = server.get(path)
        assert response.status == 307
        target = urllib.parse.urljoin(f"http://proxy/app{path}", response.headers["Location"])
        assert target == f"http://proxy/app{expected}"


def test_browsers_get_pages_under_a_strict_policy(serve):
    server = serve()
    for response in (server.get(headers={"Accept": "text/html,*/*"}), server.get("ui")):
        assert response.headers["Content-Type"].startswith("text/html")
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
    assert server.get(headers={"Accept": "*/*"}).headers["Content-Type"].startswith("text/plain")


def test_status_timeline_metrics_and_command_line(serve):
    server = serve()
    assert server.get("cmdline").body == b"made-up\0--<b>\0\xff"
    status = json.loads(server.get("status").body)
    assert (status["name"], status["pid"], status["hz"], status["history_seconds"]) == (
        "made<up>", server.pid, 100, 900)
    assert status["command_line"] == ["made-up", "--<b>", "\ufffd"]
    assert json.loads(server.get("timeline").body) == {
        "start": 1700000000.25, "step": 1, "oldest": 1, "cpu_ns": [0, 10**9, 5],
        "waiting_ns": [0, 0, 7], "memory_bytes": [0, 0, 9], "runs": [
            {"pid": 7, "command": "old", "build_id": "ab", "start": 1, "end": 2,
             "ending": "signalled", "signal": 11},
            {"pid": server.pid, "command": "made-up --<b> \ufffd", "build_id": "",
             "start": 3, "end": 4, "ending": "running"}]}
    metrics = server.metrics()
    assert metrics.keys() == status["counters"].keys()
    sampled = 'pprofd_cpu_seconds_total{state="sampled"}'
    assert metrics[sampled] == status["counters"][sampled] == 1.05
    assert metrics['pprofd_http_requests_total{code="200"}'] == 3
    text = server.get("/metrics").text
    assert sorted(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE)) == sorted(
        {series.partition("{")[0] for series in metrics})


def test_symbol(serve, program):
    module, main = program
    server = serve(module)
    assert server.get("symbol").text == "num_symbols: 1\n"
    expected = f"num_symbols: 1\n{main:#x} main\n{main + 1:#x} main\n"
    assert server.get(f"symbol?{main:#x}+0x10+{main + 1:#X}&target=a").text == expected
    body = f"{main}+nonsense\r\n{main + 1:#x}"
    assert server.get("symbol", method="POST", body=body).text == expected


def test_names_are_found_while_the_window_is_open(serve, program):
    """Opening one file takes longer than an answer may wait for names."""
    module, main = program
    lines = [module, ("module", 2, *module[2:]), ("delay", 1900),
             sample(f"@0 {main}", f"@1 {main}")]
    patient, hurried = serve(*lines), serve(*lines)
    window = patient.request("profile", seconds=8)
    at_once = hurried.request("threads").profile()
    assert "Time ran out" in at_once.comments[0] and at_once.functions() == {"main"}
    assert hurried.metrics()["pprofd_profiles_hurried_total"] == 1
    profile = window.profile()
    assert not profile.comments
    assert all(frame.filename.endswith("made_up_names.c") for frame in profile.samples[0].frames)


def test_requests_overlap_and_a_hang_up_frees_its_own(serve):
    server = serve(sample("work"))
    long = [server.begin(route, seconds=3600) for route in ("profile", "wall")]
    delta = server.begin("heap", seconds=3600)
    short = [server.request("profile", seconds=0.1 + i / 100) for i in range(20)]
    assert [request.profile().total("work") for request in short] == [PERIOD] * 20
    metrics = server.metrics()
    assert (metrics["pprofd_http_open_requests"], metrics["pprofd_threads"]) == (3, 3)
    for request in (*long, delta):
        request.connection.close()
    wait_until(lambda: server.metrics()["pprofd_http_connections"] == 1, "the hang-ups")
    metrics = server.metrics()
    assert (metrics["pprofd_http_open_requests"], metrics["pprofd_threads"]) == (0, 0)


def test_a_delta_subtracts_by_stack_and_labels(serve):
    first, second = ("module", 1, 0x1000, 0x2000, 0, "/a"), ("module", 2, 0x3000, 0x4000, 0, "/b")
    third = ("module", 3, 0x5000, 0x6000, 0, "/c")
    server = serve(first, second, third, sample("@1 0x3010", values=(1, 8, 1, 8), key=8),
                   sample("freed", values=(1, 64, 1, 64), key=64),
                   sample("still", values=(5, 40, 5, 40), key=8))
    request = server.begin("heap", seconds=2)
    server.popen.send_signal(signal.SIGSTOP)  # so that the window cannot end before the change
    server.hold(first, third, second, sample("still", values=(5, 40, 5, 40), key=8),
                sample("freed", values=(1, 64, 0, 0), key=64),
                sample("@2 0x3010", values=(4, 32, 3, 24), key=8))
    server.popen.send_signal(signal.SIGCONT)
    response = request.response()
    assert 'filename="heap-delta"' in response.headers["Content-Disposition"]
    assert response.profile.duration_seconds >= 2
    assert {(entry.stack[0][:5], entry.labels["bytes"]): list(entry.values.values())
            for entry in response.profile.samples} == {
        ("freed", 64): [0, 0, -1, -64], ("b+0x3", 8): [3, 24, 2, 16]}


def test_go_tool_pprof_keeps_names_and_shows_errors(serve):
    name = "ns::table<int, char>::find(int) const"
    server = serve(sample("!1", f"{name}|table.h|12"), ("comment", "mind the gap"))
    output = go_pprof("-top", "-timeout=60", server.url("profile", seconds=1)).stdout
    assert name in output and "[truncated]" in output and "mind the gap" in output
    failure = go_pprof("-top", server.url("profile", hz="fast"), check=False)
    assert "cannot read hz=fast" in failure.stderr
