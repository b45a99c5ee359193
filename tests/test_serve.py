"""`pprofd serve` and `pprofd ps`: finding services, passing requests on, keeping users apart."""

import json
import os
import pwd
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import NOBODY, PPROFD, build, needs_root, run, wait_until
from harness.daemon import Host

OK = b"HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\r\nhi"


@pytest.fixture
def host(launch):
    return Host(launch)


def idle(host, name, word="", **options):
    """A service whose command line ends in `word`."""
    return host.start(name, build("idle.c"), word, **options)


def word_of(host, target):
    response = host.daemon.get("cmdline", target=target)
    return response.body.rstrip(b"\0").split(b"\0")[-1].decode() if response.status == 200 else None


def test_routes_reach_the_named_service(host):
    idle(host, "one", "first")
    second = idle(host, "two & é", "second")
    assert (word_of(host, "one"), word_of(host, "two & é")) == ("first", "second")
    assert host.daemon.metrics(target="one")
    assert host.daemon.profile(target="one", seconds=0.1)
    symbols = host.daemon.get("symbol", target="one", method="POST", body=b"0x1+" * 99999 + b"0x2")
    assert symbols.text.startswith("num_symbols")
    assert host.daemon.get("profile", target="one", method="HEAD").status == 200
    assert "target=one" in host.daemon.get(target="one").text
    assert host.daemon.get("status", target="two & é").text.count(str(second.pid))
    refused = host.daemon.get("profile", target="one", seconds="soon")
    assert (refused.status, refused.headers["X-Go-Pprof"]) == (400, "1") and "soon" in refused.text


def test_missing_and_unknown_targets_are_explained(host):
    with host.pretend("shop", OK), host.pretend("café"):
        for query, status in [({}, 400), ({"target": "shoe"}, 404)]:
            response = host.daemon.get("profile", **query)
            assert (response.status, response.headers["X-Go-Pprof"]) == (status, "1")
            assert "target" in response.text and "café, shop" in response.text
        assert host.daemon.get("/metrics", target=" shop\r\n").text == "hi"


def test_request_arrives_as_it_was_sent(host):
    with host.pretend("shop", OK) as received:
        host.daemon.get("a%0d%0ab%3F?x=1+2&target=shop&y=%26%0a&z", method="POST", body=b"a+b")
    head, _, body = received[0][0].partition(b"\r\n\r\n")
    assert head.split(b"\r\n")[0] == \
        b"POST /debug/pprof/a%0D%0Ab%3F?x=1+2&target=shop&y=%26%0a&z HTTP/1.0"
    assert body == b"a+b"


def test_labels_are_stable_across_a_restart(host):
    assert host.targets() == {}
    first = idle(host, "shop", "before")
    before = host.targets()
    assert before["shop"]["service_name"] == "shop"
    assert before["shop"]["user"] == pwd.getpwuid(os.getuid()).pw_name
    assert [(row["TARGET"], row["PID"]) for row in host.ps()] == [("shop", str(first.pid))]

    os.kill(first.pid, signal.SIGKILL)
    first.wait()
    assert list(host.directory.iterdir()) and host.targets() == {} and host.ps() == []
    assert host.daemon.get("cmdline", target="shop").status == 404
    idle(host, "shop", "after")
    assert word_of(host, "shop") == "after"
    assert host.targets() == before
    assert len(list(host.directory.iterdir())) == 1


@pytest.mark.both_placements
@pytest.mark.always_both
def test_service_that_daemonizes_keeps_its_target(host):
    parent = host.start("shop", "sh", "-c", 'read line; sleep 600 & read line')
    before = host.targets()
    assert [row["PID"] for row in host.ps()] == [str(parent.pid)]
    parent.send("")
    (child,) = wait_until(lambda: set(parent.family()) - {parent.pid})
    wait_until(lambda: Path(f"/proc/{child}/comm").read_text() == "sleep\n")
    parent.send("")
    parent.wait()
    wait_until(lambda: f"<td>{child}<" in host.daemon.get("/").text, "the child's pid")
    assert host.targets() == before
    assert host.daemon.metrics(target="shop")


def test_services_of_one_name_are_told_apart(host):
    idle(host, "shop", "first")
    idle(host, "shop", "second")
    targets = host.targets()
    assert {target: word_of(host, target) for target in targets} == \
        {"shop": "first", "shop~2": "second"}
    assert targets["shop"]["instance"] != targets["shop~2"]["instance"]


def test_names_that_read_the_same_are_not_dropped_in_silence(host):
    with host.pretend("a_b"), host.pretend("a~b"):
        assert list(host.targets()) == ["a_b"]
        assert "not listed: 1 with" in run(PPROFD, "ps", "--runtime-dir", host.directory).stderr


def test_address_is_the_one_that_the_scraper_used(host):
    with host.pretend("shop"):
        for headers, address in [({}, host.daemon.address),
                                 ({"Host": "localhost:7"}, "localhost:7"),
                                 ({"X-Forwarded-Host": "proxy.test:6443"}, "proxy.test:6443"),
                                 ({"X-Forwarded-Host": "a/b"}, host.daemon.address)]:
            listed = json.loads(host.daemon.get("/targets", headers=headers).body)
            assert listed[0]["targets"] == [address]


def test_pages_are_the_daemons_own_and_names_stay_text(host):
    with host.pretend('<b id="x">\x1b\udcff', b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n"
                      b"Set-Cookie: a=b\r\n\r\n<script>") as received:
        (target,) = host.targets()
        assert target == '<b id="x">__'
        for route in ("/", ""):
            page = host.daemon.get(route).text
            assert "<b id" not in page and "ui?target=%3Cb%20id%3D%22x%22%3E__" in page
        for route, query in [("", {"target": target}), ("ui", {"target": target}),
                             ("ui/base.css", {}), ("ui/services.css", {})]:
            assert host.daemon.get(route, headers={"Accept": "text/html"}, **query).status == 200
        assert not received
        passed_on = host.daemon.get("cmdline", target=target)
        assert "sandbox" in passed_on.headers["Content-Security-Policy"]
        assert passed_on.headers["Content-Type"] != "text/html"
        assert "Set-Cookie" not in passed_on.headers


@pytest.mark.parametrize("answer, cause", [
    (b"", "before it had answered"),
    (OK[:-1], "before it had answered"),
    (b"HTTP/1.0 302 Found\r\nLocation: /\r\n\r\n", "does not answer as a profiler"),
    (b"x" * 9000, "does not answer as a profiler"),
    (b"HTTP/1.0 200 OK\r\n\r\n" + bytes(65 << 20), "64 MiB"),
], ids=["nothing", "cut", "redirect", "noise", "huge"])
def test_bad_answer_is_an_error(host, answer, cause):
    with host.pretend("shop", answer):
        response = host.daemon.get("profile", target="shop")
    assert response.status == 502 and cause in response.text


def test_stuck_service_stalls_nobody_and_hang_ups_are_passed_on(host):
    with host.pretend("stuck") as received, host.pretend("fine", OK):
        clients = [host.daemon.connect() for _ in range(32)]
        for client in clients:
            client.sendall(b"GET /metrics?target=stuck HTTP/1.1\r\nHost: localhost\r\n\r\n")
        wait_until(lambda: len(received) == 32)
        refused = host.daemon.get("/metrics", target="stuck")
        assert refused.status == 503 and "32" in refused.text
        assert host.daemon.get("/metrics", target="fine").text == "hi"
        assert set(host.targets()) == {"stuck", "fine"}
        for client in clients:
            client.close()
        for _, connection in received:
            connection.settimeout(20)
            assert connection.recv(1) == b""


def test_stuck_service_times_out(host):
    with host.pretend("stuck"):
        response = host.daemon.get("/metrics", target="stuck")
    assert response.status == 504 and "stuck did not answer" in response.text


def test_daemon_stops_cleanly_with_a_request_open(host):
    with host.pretend("stuck") as received, ThreadPoolExecutor() as pool:
        pool.submit(host.daemon.get, "profile", target="stuck")
        wait_until(lambda: received)
        os.kill(host.daemon.pid, signal.SIGTERM)
        assert host.daemon.wait() == 0


def test_only_sockets_in_the_directory_count(host, workdir):
    with socket.socket(socket.AF_UNIX) as outside:
        outside.bind(str(workdir / "outside"))
        outside.listen()
        (host.directory / "link.0.1.sock").symlink_to(workdir / "outside")
        os.mkfifo(host.directory / "pipe.0.1.sock")
        (host.directory / "notes").touch()
        assert host.targets() == {}
        assert host.daemon.get("cmdline", target="link").status == 404


def test_guard_applies_and_its_token_stays_with_the_daemon(launch):
    (launch.directory / "token").write_text("secret\n")
    host = Host(launch, "--token-file", "token")
    with host.pretend("shop", OK) as received:
        for route in ("/", "/targets", "/metrics?target=shop"):
            assert host.daemon.get(route).status == 401
            assert host.daemon.get(route, headers={"Authorization": "Bearer secret"}).status == 200
    assert len(received) == 1 and b"secret" not in received[0][0]


def test_host_check_applies(host):
    assert host.daemon.get("/targets", headers={"Host": "rebound.test"}).status in range(400, 500)


def test_service_may_have_a_token_of_its_own(host, workdir):
    (workdir / "token").write_text("secret")
    idle(host, "shop", flags=["--token-file", "token"])
    refused = host.daemon.get("cmdline", target="shop")
    assert refused.status == 401 and refused.headers["WWW-Authenticate"]
    headers = {"Authorization": "Bearer secret"}
    assert host.daemon.get("cmdline", target="shop", headers=headers).status == 200


@needs_root
@pytest.mark.parametrize("order", [1, -1], ids=["owner-first", "other-first"])
def test_user_cannot_pose_as_anothers_service(host, order):
    started = {user: idle(host, "shop", user, user=user) for user in ["daemon", NOBODY][::order]}
    assert {target: labels["service_name"] for target, labels in host.targets().items()} == \
        {"daemon/shop": "shop", "nobody/shop": "nobody/shop"}
    assert [word_of(host, target) for target in ("shop", "daemon/shop", "nobody/shop")] == \
        ["daemon", "daemon", "nobody"]
    started["daemon"].popen.stdin.close()
    started["daemon"].wait()
    assert [word_of(host, target) for target in ("shop", "daemon/shop")] == [None, None]


@needs_root
def test_socket_is_for_its_owner_and_the_daemon(launch):
    directory = launch.directory / "run"
    directory.mkdir()
    shutil.chown(directory, group=pwd.getpwnam("daemon").pw_gid)
    directory.chmod(0o3777)
    host = Host(launch, user="daemon")
    idle(host, "shop", "private", user="www-data", umask=0)
    assert word_of(host, "shop") == "private"

    (path,) = directory.iterdir()
    other = {"user": NOBODY, "group": pwd.getpwnam(NOBODY).pw_gid, "extra_groups": []}
    assert run("curl", "--unix-socket", path, "localhost/metrics", check=False, **other).returncode
    assert run("rm", "-f", path, check=False, **other).returncode
    listed = run(PPROFD, "ps", "--runtime-dir", directory, **other)
    assert "shop" not in listed.stdout and "not listed: 1" in listed.stderr


def test_serve_refuses_what_it_cannot_do(host):
    for flags, cause in [(["--listen", "daemon"], "daemon"), (["extra"], "unexpected argument"),
                         (["--hz", "1"], "unknown option"),
                         (["--listen", host.daemon.address], "already in use; choose another")]:
        result = run(PPROFD, "serve", "--runtime-dir", host.directory, *flags, check=False)
        assert result.returncode and cause in result.stderr
