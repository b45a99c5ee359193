"""The guard on the port: Host, the token and each limit, on a server that the test starts."""

import base64
import contextlib
import http.client
import os
import resource
import select
import socket
import time
from pathlib import Path

from harness import made_up, wait_until
from harness.made_up import PERIOD, sample

serve = made_up.serve

CONNECTIONS_MAX = 128
OPEN_REQUESTS_MAX = 64
BODY_BYTES_MAX = 1 << 20
# Together they make an answer of 4 MB, far more than a socket holds.
LARGE_SAMPLES = [sample(*["x" * 4000] * 50, f"f{i}", values=(1,)) for i in range(20)]
LARGE_REQUEST = b"GET /debug/pprof/threads?format=folded HTTP/1.1\r\nHost: localhost\r\n\r\n"


def dropped(server, limit):
    return server.metrics()[f'pprofd_http_connections_dropped_total{{limit="{limit}"}}']


def send(server, stack, data):
    connection = stack.enter_context(server.connect())
    connection.sendall(data)
    return connection


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b"")).decode()


def test_host_is_checked_on_loopback_only(serve, launch):
    server, local = serve(), serve(address=f"unix:{launch.directory}/socket")
    for host in ("localhost", "LOCALHOST:80", "[::1]:6060", "127.0.0.1"):
        assert server.get(headers={"Host": host}).status == 200
    refused = server.get("cmdline", headers={"Host": "localhost.example"})
    assert refused.status == 403 and "DNS rebinding" in refused.text
    assert local.get(headers={"Host": "localhost.example"}).status == 200


def test_other_sites_may_link_but_not_fetch(serve):
    server = serve()
    for destination, status in (("image", 403), ("iframe", 403), ("document", 200)):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        assert server.get(headers=headers).status == status


def test_the_token_is_needed_on_every_request(serve):
    server = serve(token="s3:cret")
    for route in ("", "/", "/metrics", "ui", "profile", "missing"):
        refused = server.get(route)
        assert refused.status == 401 and refused.headers["WWW-Authenticate"].startswith("Basic")
    basic = "Basic " + base64.b64encode(b"anyone:s3:cret").decode()
    with contextlib.closing(http.client.HTTPConnection(server.address)) as connection:
        ports, statuses = set(), []
        for authorization in ("Bearer s3:cret", basic, "Bearer s3:cre"):
            connection.request("GET", "/debug/pprof/", headers={"Authorization": authorization})
            ports.add(connection.sock.getsockname())
            response = connection.getresponse()
            statuses.append(response.status)
            assert b"s3:cret" not in response.read()
    assert statuses == [200, 200, 401] and len(ports) == 1


def test_open_requests_are_limited(serve):
    server = serve()
    requests = [server.request(seconds=3600, route="profile") for _ in range(OPEN_REQUESTS_MAX)]
    wait_until(lambda: server.metrics()["pprofd_http_open_requests"] == OPEN_REQUESTS_MAX)
    refused = server.get("threads")
    assert refused.status == 503 and f"limit of {OPEN_REQUESTS_MAX} open" in refused.text
    requests.pop().connection.close()
    wait_until(lambda: server.get("threads").status == 200, "room for another request")
    # The rest are still open when the server is stopped.
    server.left_open = requests


def test_bodies_and_headers_are_limited(serve):
    server = serve()
    assert server.get("symbol", method="POST", body=b" " * BODY_BYTES_MAX).status == 200
    start = b"POST /debug/pprof/symbol HTTP/1.1\r\nHost: localhost\r\n"
    size = BODY_BYTES_MAX + 1
    with contextlib.ExitStack() as stack:
        for rest in (b"Content-Length: %d\r\n\r\n" % size,
                     b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s" % (size, b" " * size)):
            answer = read_to_end(send(server, stack, start + rest))
            assert answer.startswith("HTTP/1.1 413") and f"limit of {BODY_BYTES_MAX}" in answer
        assert send(server, stack, start + b"A: " + b"a" * 33000).recv(12) == b"HTTP/1.1 431"


def test_silent_and_slow_clients_cannot_shut_out_a_scraper(serve):
    server = serve(sample("work"))
    waiting = server.begin("profile", seconds=1)
    with contextlib.ExitStack() as stack:
        idle = [send(server, stack, b"GET /debug/pprof/ HTTP/1.1\r\nA" * (i % 2))
                for i in range(3 * CONNECTIONS_MAX)]
        assert server.profile(seconds=0.01).total() == waiting.profile().total() == PERIOD
        assert server.metrics()["pprofd_http_connections"] <= CONNECTIONS_MAX
        assert dropped(server, "connections") >= 2 * CONNECTIONS_MAX
        answer = read_to_end(idle[0])
        assert answer.startswith("HTTP/1.1 503") and f"{CONNECTIONS_MAX} connections" in answer
    wait_until(lambda: server.metrics()["pprofd_http_connections"] == 1, "the hang-ups")


def test_silence_trickles_and_stalls_run_out_of_time_but_windows_do_not(serve):
    server = serve(*LARGE_SAMPLES)
    longer = server.request("profile", seconds=26)
    with contextlib.ExitStack() as stack:
        send(server, stack, LARGE_REQUEST)
        silent, slow = send(server, stack, b""), send(server, stack, b"GET / HTTP/1.1\r\nA: ")
        for _ in range(60):
            if select.select([slow], [], [], 0.7)[0]:
                break
            slow.send(b"a")
        for connection in (silent, slow):
            answer = connection.recv(1000).decode()
            assert answer.startswith("HTTP/1.1 408") and "limit of 20 seconds" in answer
        wait_until(lambda: dropped(server, "idle") == 3, "the unread answer to be dropped")
    assert longer.response().status == 200


def test_answers_that_nobody_reads_are_not_kept(serve):
    server = serve(*LARGE_SAMPLES)
    with contextlib.ExitStack() as stack:
        for _ in range(12):
            select.select([send(server, stack, LARGE_REQUEST)], [], [], 30)
        # Of 4 MB each, the largest and four more are within 16 MiB.
        assert dropped(server, "memory") == 12 - 5
        assert len(server.get("threads", format="folded").text.splitlines()) == 20


def test_a_client_that_closes_its_sending_side_is_answered_and_let_go(serve):
    server = serve()
    for route, status in ((b"cmdline", b"200"), (b"profile", b"400")):
        with server.connect(timeout=10) as connection:
            connection.sendall(b"GET /debug/pprof/%s HTTP/1.1\r\nHost: localhost\r\n\r\n" % route)
            connection.shutdown(socket.SHUT_WR)
            assert connection.makefile("rb").read().split()[1] == status


def wake_ups(server):
    return sum(int(line.split()[1]) for status in Path(f"/proc/{server.pid}/task").glob("*/status")
               for line in status.read_text().splitlines() if line.startswith("voluntary_ctxt"))


def test_with_no_client_the_server_never_wakes(serve):
    server = serve()
    server.profile(seconds=0.01)

    def sleeps_on():
        before = wake_ups(server)
        time.sleep(1.5)
        return wake_ups(server) == before

    wait_until(sleeps_on, "a quiet spell")


def test_running_out_of_descriptors_neither_spins_nor_lasts(serve):
    server = serve()
    wait_until(lambda: server.metrics()["pprofd_http_connections"] == 1)
    limits = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    request = server.request("cmdline")
    before = server.cpu_seconds()
    time.sleep(1)
    assert server.cpu_seconds() - before < 0.1

    room_for_two = len(os.listdir(f"/proc/{server.pid}/fd")) + 2
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (room_for_two, limits[1]))
    assert request.response().status == 200
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            send(server, stack, b"")
        assert server.get("cmdline").status == 200
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, limits)
