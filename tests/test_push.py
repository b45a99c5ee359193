"""--push-otlp and --push-pyroscope against stand-ins: what arrives, and what happens if it
cannot."""

import base64
import email.utils
import itertools
import os
import signal
import ssl
import time
from pathlib import Path

import pytest

from harness import NOBODY, PPROFD, build, needs_root, otlp, receivers, run, wait_until
from harness.daemon import Host
from harness.process import needs_perf_events
from harness.receivers import HANG, PATHS
from harness.supervised import named

receive = receivers.receive
each_protocol = pytest.mark.parametrize("protocol", PATHS)

EVER = {"from": "-1h"}
SECRET = "s3cr3t-Zq81xk"
MIB = 1 << 20


def start(launch, *flags, **options):
    host = launch.run(build("dying.c"), flags=flags, **options)
    host.order("work 50")
    return host


def end(host):
    host.send("quit 0")
    assert host.wait() == 0


def push_once(*flags, env=None, status=0, **options):
    """A whole run that is shorter than an interval. Returns what pprofd said."""
    result = run(PPROFD, "run", "--listen", 0, *flags, "--", build("dying.c"), env=env,
                 input="work 100\n", check=False, **options)
    assert result.returncode == status and (status == 0) == ("done" in result.stdout), result
    return "".join(line for line in result.stderr.splitlines(True) if "profiles at" not in line)


def figure(host, name, protocol):
    return host.metrics()[f'pprofd_push_{name}{{receiver="{protocol}"}}']


def assert_consecutive(profiles):
    """Of a kind that has samples in every interval."""
    times = sorted((each.start_seconds, each.duration_seconds) for each in profiles)
    for (start, length), (next_start, _) in itertools.pairwise(times):
        assert start + length == pytest.approx(next_start, abs=0.005), times


def test_every_kind_reaches_both_receivers_once(launch, receive):
    both = [receive("otlp"), receive("pyroscope")]
    host = start(launch, "--heap", "--heap-rate", "4k", "--store", "store", *both[0].flags(),
                 *both[1].flags())
    for _ in range(3):
        host.order("keep 4")
        host.order("work 150")
        both[0].await_total(host.profile(**EVER).total("work"), "work")
    served, heap = host.profile(**EVER), host.profile("heap")
    assert figure(host, "sent_total", "otlp") > 0 == figure(host, "dropped_total", "otlp")
    end(host)
    for receiver in both:
        assert {request.path for request in receiver.requests} == {PATHS[receiver.protocol]}
        assert receiver.total("main", "work") == served.total("main", "work") > 4e8
        assert receiver.total("keep", name="heap", type="alloc_space") == pytest.approx(12 * MIB)
        last = max(receiver.profiles("heap"), key=lambda profile: profile.start_seconds)
        assert last.total("keep", type="inuse_space") == heap.total("keep") > 0
        assert not last.label_values("bytes")
        assert receiver.total("read_line", name="wall") > 0
        assert_consecutive(receiver.profiles("heap"))
    assert len(host.stderr.splitlines()) == 1


@each_protocol
def test_run_shorter_than_an_interval_is_pushed_at_exit(receive, protocol):
    receiver = receive(protocol)
    assert push_once(f"--push-{protocol}", f" 127.0.0.1:{receiver.port}/base/ ") == ""
    assert receiver.total("work") > 5e7
    assert {request.path for request in receiver.requests} == {f"/base{PATHS[protocol]}"}


def test_killed_program_and_output_without_a_port(launch, receive):
    receiver = receive()
    host = launch.plain(PPROFD, "run", "--output", "out.folded", *receiver.flags(60), "--",
                        build("dying.c"))
    host.send("die 9")
    assert host.wait() == -9
    assert receiver.total("die") > 2e8 and "die" in (launch.directory / "out.folded").read_text()


@needs_perf_events
def test_attach(launch, receive):
    receiver, program = receive(), launch.plain(build("dying.c"))
    attached = launch.plain(PPROFD, "attach", "--listen", 0, "--name", "shop", *receiver.flags(),
                            program.pid)
    attached.wait_for(lambda: "profiles of" in attached.stderr, "pprofd to attach")
    program.order("work 300")
    attached.popen.terminate()
    assert attached.wait() == 0
    assert receiver.total(service="shop") == pytest.approx(3e8, rel=0.25)


@pytest.mark.parametrize("store", [[], ["--store", "store"]], ids=["alone", "with a store"])
def test_daemon_pushes_each_service_and_no_second_twice(launch, receive, store):
    receiver = receive("pyroscope")
    host = Host(launch, *receiver.flags(), *store)
    services = {name: host.start(name, build("dying.c"), flags=flags)
                for name, flags in (("shop", []), ("cart", ["--supervise"]))}

    def work_and_compare():
        for name, service in services.items():
            service.order("work 150")
            served = host.daemon.profile(target=name, **EVER).total("work")
            receiver.await_total(served, "work", service=name)
            assert receiver.total("work", service=name) == served

    work_and_compare()
    wait_until(lambda: figure(host.daemon, "sent_total", "pyroscope") >= 2)
    host.daemon.popen.terminate()
    assert host.daemon.wait() == 0
    stopped, host = time.time(), Host(launch, *receiver.flags(), *store)
    for name in services:
        wait_until(lambda: any(each.start_seconds > stopped + 1
                               for each in receiver.profiles("wall", name)))
    work_and_compare()


def test_backlog_keeps_its_times(launch, receive):
    receiver = receive()
    host = Host(launch, "--store", "first")
    service = host.start("shop", build("dying.c"))
    service.order("work 100")
    time.sleep(4)
    began = time.time()
    service.order("die 0")  # which raises no signal
    Host(launch, "--store", "second", *receiver.flags())
    receiver.await_total(2e8, "die")
    for profile in receiver.profiles():
        assert profile.duration_seconds < 3
        assert not profile.select("work") or profile.start_seconds < began - 2
        assert not profile.select("die") or profile.start_seconds > began - 3


@pytest.mark.parametrize("env, flags, name", [
    ({}, [], "dying"),
    ({"OTEL_RESOURCE_ATTRIBUTES": "service.name=listed"}, [], "listed"),
    ({"OTEL_RESOURCE_ATTRIBUTES": "service.name=listed", "OTEL_SERVICE_NAME": " own "}, [], "own"),
    ({"OTEL_SERVICE_NAME": "own"}, ["--name", "flag"], "flag"),
])
def test_name_of_the_service(receive, env, flags, name):
    receiver = receive()
    push_once(*receiver.flags(), *flags, env=env)
    assert receiver.profiles()[0].service.startswith(name)


def test_attributes_become_a_resource_and_labels(receive):
    both = [receive("otlp"), receive("pyroscope")]
    many = ",".join(f"k{i}=v" for i in range(40))
    said = push_once(*both[0].flags(), *both[1].flags(), env={
        "OTEL_RESOURCE_ATTRIBUTES": f" deployment.environment = a%2Cb%20%ff,,__name__=x,{many}"})
    resource, labels = (receiver.profiles()[0].resource for receiver in both)
    assert resource["deployment.environment"] == labels["deployment_environment"] == "a,b \ufffd"
    assert resource["host.name"] == labels["host_name"] == os.uname().nodename
    assert "k39" in resource and "k9" in labels and "k10" not in labels
    assert "from k10 on" in said


def test_variables_of_the_exporter(receive):
    receiver, proxy = receive(), receive()
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_EXPORTER_OTLP_COMPRESSION": "None",
           "OTEL_EXPORTER_OTLP_HEADERS": "x-key=a%20b, X-Other = c=d", "http_proxy": proxy.url,
           "OTEL_EXPORTER_OTLP_TIMEOUT": "5s", "OTEL_RESOURCE_ATTRIBUTES": "a=b,oops"}
    assert push_once("--supervise", env=env) == "" and not receiver.requests
    said = push_once("--push-otlp", "auto", env=env)
    assert "OTEL_EXPORTER_OTLP_TIMEOUT is ignored" in said and "entry 2 is not KEY=VALUE" in said
    last = receiver.requests[-1]
    assert (last.path, last.headers["X-Key"], last.headers["X-Other"],
            last.headers["Content-Encoding"]) == (PATHS["otlp"], "a b", "c=d", None)
    assert "a" not in receiver.profiles()[0].resource and not proxy.requests
    push_once(env=env | {"PPROFD_PUSH_OTLP": "auto", "OTEL_EXPORTER_OTLP_PROFILES_HEADERS": "y=1",
                         "OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT": f"{receiver.url}/exact"})
    last = receiver.requests[-1]
    assert (last.path, last.headers["Y"], last.headers["X-Key"]) == ("/exact", "1", None)


@pytest.mark.parametrize("flags, env, status, cause", [
    (["--push-otlp", "grpc://127.0.0.1:PORT"], {}, 2, "expected an http:// or https:// URL"),
    (["--push-otlp", f"http://u:{SECRET}@127.0.0.1:PORT"], {}, 2, "shows in `ps`"),
    ([], {"PPROFD_PUSH_OTLP": f"http://u:{SECRET}@127.0.0.1:PORTx"}, 1, "expected an http://"),
    (["--push-otlp", "URL", "--history", "0"], {}, 2, "nothing to push"),
    (["--push-otlp", "URL", "--push-interval", "10ms"], {}, 2, "from 1s to 5m"),
    (["--push-interval", "5"], {}, 2, "needs --push-otlp"),
    (["--push-otlp-headers", "headers"], {}, 2, "needs --push-otlp URL"),
    (["--push-otlp", "auto"], {}, 1, "needs OTEL_EXPORTER_OTLP_ENDPOINT"),
    (["--push-otlp", "auto"], {"OTEL_EXPORTER_OTLP_ENDPOINT": "URL",
                               "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, 1, "only http/protobuf"),
    (["--push-otlp", "URL"], {"OTEL_EXPORTER_OTLP_HEADERS": SECRET}, 1, "entry 1 is not KEY="),
    (["--push-otlp", "URL"], {"OTEL_EXPORTER_OTLP_HEADERS": f"a={SECRET}%0d%0ab:c"}, 1, "control"),
    (["--push-otlp", "URL"], {"OTEL_EXPORTER_OTLP_CERTIFICATE": "absent"}, 1, "No such file"),
    (["--push-pyroscope", "URL", "--push-pyroscope-headers", "headers"], {}, 1, "line 2 is not"),
])
def test_mistake_is_named_and_nothing_runs(workdir, receive, flags, env, status, cause):
    receiver = receive()
    (workdir / "headers").write_text(f"# a comment\n{SECRET}\n")

    def fill(text):
        return text.replace("URL", receiver.url).replace("PORT", str(receiver.port))
    said = push_once(*map(fill, flags), env={name: fill(value) for name, value in env.items()},
                     status=status, cwd=workdir)
    assert cause in said and SECRET not in said and not receiver.requests


def test_credentials_go_to_their_own_receiver_and_show_nowhere(launch, receive):
    to_otlp, to_pyroscope = receive("otlp"), receive("pyroscope")
    for receiver in to_otlp, to_pyroscope:
        receiver.answer = lambda request: (400, {}, request.headers["Authorization"].encode())
    headers = launch.directory / "headers"
    headers.write_bytes(f"\ufeffAuthorization:  Bearer {SECRET} \r\n\r\n".encode())
    headers.chmod(0o600)
    host = start(launch, *to_otlp.flags(), "--push-otlp-headers", "headers", env={
        "PPROFD_PUSH_PYROSCOPE": to_pyroscope.url.replace("//", f"//me:{SECRET}%21@"),
        "PYROSCOPE_TENANT_ID": "tenant"})
    basic = base64.b64encode(f"me:{SECRET}!".encode()).decode()
    host.wait_for(lambda: host.stderr.count("status 400") == 2, "both refusals")
    assert {(each.headers["Authorization"], each.headers["X-Scope-OrgID"])
            for each in to_otlp.requests} == {(f"Bearer {SECRET}", None)}
    assert {(each.headers["Authorization"], each.headers["X-Scope-OrgID"])
            for each in to_pyroscope.requests} == {(f"Basic {basic}", "tenant")}
    shown = [host.get(route).text for route in ("", "status", "cmdline", "timeline", "/metrics")]
    shown += [Path(f"/proc/{pid}/cmdline").read_text() for pid in host.all_pids()]
    shown += [Path(f"/proc/{pid}/environ").read_text() for pid in host.all_pids()
              if os.geteuid() == 0 or pid in (host.popen.pid, host.obeying_pid)]
    end(host)
    assert [text for text in (*shown, host.stderr) if SECRET in text or basic in text] == []


def test_file_of_headers_may_be_replaced(launch, receive):
    receiver, headers = receive("pyroscope"), launch.directory / "headers"
    headers.write_text("X-Key: old\n")
    start(launch, *receiver.flags(), "--push-pyroscope-headers", headers, user=NOBODY,
          env={"PYROSCOPE_BASIC_AUTH_USER": "me", "PYROSCOPE_BASIC_AUTH_PASSWORD": "pw\n"})
    assert wait_until(lambda: receiver.requests)[0].headers["Authorization"] == "Basic bWU6cHc="
    headers.write_text("X-Key: new\n")
    wait_until(lambda: receiver.requests[-1].headers["X-Key"] == "new", "the new header")


@needs_root
def test_only_the_pusher_has_libcurl_and_it_has_no_powers(launch, receive):
    host = start(launch, *receive().flags())
    pusher = named(host, "pprofd-push")
    status = Path(f"/proc/{pusher}/status").read_text()
    assert "Uid:\t65530\t65530\t65530" in status and f"CapPrm:\t{0:016}" in status
    for pid in host.obeying_pid, named(host, "pprofd-gather"), pusher:
        assert ("libcurl" in Path(f"/proc/{pid}/maps").read_text()) == (pid == pusher)
    os.kill(pusher, signal.SIGKILL)
    host.wait_for(lambda: "no longer pushing" in host.stderr, "pprofd to notice")
    assert host.profile(**EVER).total("work") > 0
    end(host)


def test_tls_with_an_authority_and_a_client_certificate(workdir, receive):
    for name in "server", "client":
        run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", f"/CN={name}",
            "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", f"{name}.key", "-out",
            f"{name}.pem", cwd=workdir)
    contexts = [ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) for _ in range(2)]
    for context in contexts:
        context.load_cert_chain(workdir / "server.pem", workdir / "server.key")
    contexts[0].verify_mode = ssl.CERT_REQUIRED
    contexts[0].load_verify_locations(workdir / "client.pem")
    both = [receive(protocol, tls=context) for protocol, context in zip(PATHS, contexts)]
    flags = [*both[0].flags(), *both[1].flags()]
    said = push_once(*flags)
    assert said.count("dropped") == 2 and "certificate" in said
    assert not both[0].requests and not both[1].requests
    assert push_once(*flags, cwd=workdir, env={
        "SSL_CERT_FILE": "server.pem", "OTEL_EXPORTER_OTLP_CERTIFICATE": "server.pem",
        "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": "client.pem",
        "OTEL_EXPORTER_OTLP_CLIENT_KEY": "client.key"}) == ""
    assert both[0].total("work") == both[1].total("work") > 0


@pytest.mark.parametrize("protocol, status, is_retried", [
    ("otlp", 502, True), ("otlp", 500, False), ("otlp", 408, False), ("otlp", 307, False),
    ("pyroscope", 500, True), ("pyroscope", 408, True), ("pyroscope", 400, False)])
def test_what_is_retried(receive, protocol, status, is_retried):
    receiver, seen = receive(protocol), set()

    def fail_once(request):
        if request.body not in seen:
            seen.add(request.body)
            return status, {"Location": f"{receiver.url}/moved"}, b"no\x1b[2J\nway"
    receiver.answer = fail_once
    said = push_once(*receiver.flags(60))
    assert len(receiver.requests) == len(seen) * (2 if is_retried else 1) > 0
    assert (said == "") if is_retried else (f"status {status}" in said and "dropped" in said)
    assert is_retried or status == 307 or "no [2J way" in said


def test_partial_success_is_counted_and_not_retried(launch, receive):
    receiver = receive()
    receiver.answer = lambda request: (200, {}, otlp.MESSAGES["Response"](partial_success={
        "rejected_profiles": 1, "error_message": "too odd"}).SerializeToString())
    host = start(launch, *receiver.flags())
    wait_until(lambda: figure(host, "dropped_total", "otlp") >= 3, "three drops")
    end(host)
    said = [line.split() for line in host.stderr.splitlines() if "too odd" in line]
    assert len(said) == 2 and sum(int(words[2]) for words in said) == len(receiver.requests)
    assert len({request.body for request in receiver.requests}) == len(receiver.requests)


@pytest.mark.parametrize("as_date", [False, True], ids=["seconds", "date"])
def test_retry_after_is_obeyed(launch, receive, as_date):
    receiver, refusals = receive(), []

    def refuse_a_retry(request):
        """By the first retry, no other request is on its way."""
        if refusals:
            return None
        if request.body not in [earlier.body for earlier in receiver.requests]:
            return 503, {}, b""
        refusals.append(request)
        wait = email.utils.formatdate(time.time() + 4, usegmt=True) if as_date else 3
        return 429, {"retry-AFTER": wait}, b""
    receiver.answer = refuse_a_retry
    start(launch, *receiver.flags())
    receiver.await_total(1, "work")
    assert min(each.time for each in receiver.requests if each.accepted) - refusals[0].time > 2.5


def flood(head, line):
    def write(connection):
        connection.write(head)
        while True:
            connection.write(line * 1000)
    return write


def test_endless_answers_are_cut_off(launch, receive):
    receiver = receive()
    answers = [flood(b"HTTP/1.1 503 No\r\n", b"X: y\r\n"), flood(b"", b"\xff"),
               flood(b"HTTP/1.1 503 No\r\n\r\n", b"body")]
    receiver.answer = lambda request: answers.pop() if answers else None
    host = start(launch, *receiver.flags(), env={"OTEL_EXPORTER_OTLP_TIMEOUT": 600000})
    receiver.await_total(host.profile(**EVER).total("work"), "work")
    wait_until(lambda: figure(host, "retries_total", "otlp") == 3, "the three failures")


def test_receiver_that_hangs_delays_only_the_exit_and_within_a_bound(launch, receive):
    receiver = receive()
    receiver.answer = lambda request: HANG
    host = start(launch, *receiver.flags(), env={"OTEL_EXPORTER_OTLP_TIMEOUT": 600000})
    wait_until(lambda: receiver.requests)
    request = host.begin(seconds=1)
    host.order("work 200")
    assert request.profile().total("work") > 0 and figure(host, "queue_bytes", "otlp") > 0
    host.send("quit 7")
    assert host.wait(timeout=20) == 7
    assert "dropped" in host.stderr and "pprofd is ending" in host.stderr
    wait_until(lambda: not host.all_pids(), "every process to end")


@pytest.mark.parametrize("protocol, interval, seconds", [
    ("otlp", 1, 2), *(pytest.param(each, 10, 60, marks=pytest.mark.slow) for each in PATHS)])
def test_nothing_is_lost_or_doubled_through_failures(launch, receive, protocol, interval, seconds):
    receiver = receive(protocol)
    timeout = {"OTEL_EXPORTER_OTLP_TIMEOUT": 2000} if interval == 1 else {}
    host = start(launch, *receiver.flags(interval), env=timeout)

    def work_through_failure(seconds):
        deadline, retries = time.monotonic() + seconds, figure(host, "retries_total", protocol)
        while time.monotonic() < deadline or figure(host, "retries_total", protocol) == retries:
            host.order("work 20")
            time.sleep(0.2)

    receiver.await_total(1)
    receiver.stop()
    work_through_failure(seconds)
    receiver.answer = lambda request: (429, {"Retry-After": max(interval // 3, 1)}, b"")
    receiver.start()
    work_through_failure(seconds / 3)
    receiver.answer = lambda request: HANG
    work_through_failure(seconds / 3)
    receiver.answer = lambda request: None
    served = host.profile(**EVER)
    receiver.await_total(served.total())
    assert figure(host, "dropped_total", protocol) == 0
    end(host)
    print(f"pushed {receiver.total()} ns, served {served.total()} ns")
    assert receiver.total("work") == served.total("work")
    assert receiver.total() == pytest.approx(served.total(), rel=0.01, abs=1e7)
    assert host.stderr.count("cannot push to") == host.stderr.count(f"{receiver.port} again") == 1
