"""Real servers and scrapers, with `pprofd serve` between them, as docs/scraping.md describes."""

import collections
import http.client
import json
import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import (ROOT, Endpoint, build, free_port, go_pprof, resources, run, servers,
                     wait_until)
from harness.daemon import Host

# Each path is a target with its own loop: (path, seconds to ask for, interval, time-out).
SNAPSHOTS = ["allocs", "block", "goroutine", "mutex"]
PARCA = [("profile", 10, 10, 13)] + [(path, None, 10, 13) for path in SNAPSHOTS]
ALLOY = [("profile", 14, 15, 24)] + [(path, None, 15, 10) for path in SNAPSHOTS]
SCRAPING_SECONDS = 30
IDLE_DESCRIPTORS_MAX = 16


def documented(heading):
    """The first block of code under a heading of docs/scraping.md."""
    text = (ROOT / "docs/scraping.md").read_text()
    return re.search(rf"^## {heading}\n.*?```\w+\n(.*?)```", text, re.DOTALL | re.MULTILINE)[1]


class BehindDaemon:
    """A launcher whose programs listen in a Host's runtime directory."""

    def __init__(self, host):
        self.host = host
        self.directory, self.plain = host.launch.directory, host.launch.plain

    def run(self, program, *arguments, **options):
        process = self.host.start(program.name, program, *arguments, **options)
        daemon = self.host.daemon
        process.is_serving = lambda: daemon.get("cmdline", target=program.name).status == 200
        return process


@pytest.mark.both_placements
def test_real_servers_behind_one_port(launch):
    host = Host(launch)
    expected = {"redis-server": "zslInsert", "nginx": "deflate", "postgres": "PostgresMain"}
    started = [start(BehindDaemon(host))
               for start in (servers.redis, servers.nginx, servers.postgresql)]
    for server, (name, function) in zip(started, expected.items()):
        load = launch.plain(*server.load_command)
        url = host.daemon.url("profile", seconds=2, target=name)

        def marks():
            top = go_pprof("-top", "-cum", "-nodefraction=0", "-timeout=60", url).stdout
            return set(top.split()) & set(expected.values())
        assert wait_until(marks, f"{name} to be seen at work", timeout=90) == {function}
        load.popen.kill()

    configuration = documented("Prometheus").replace("127.0.0.1:6061", host.daemon.address)
    (launch.directory / "prometheus.yml").write_text(
        "global: {scrape_interval: 1s}\n" + configuration)
    address = f"127.0.0.1:{free_port()}"
    prometheus = launch.plain("prometheus", "--config.file=prometheus.yml",
                              "--storage.tsdb.path=series",
                              f"--web.listen-address={address}", address=address)
    prometheus.wait_for_port()

    def scraped():
        query = 'count by (service_name) ({__name__=~"pprofd_.+"})'
        response = prometheus.get("/api/v1/query", query=query)
        series = json.loads(response.body)["data"]["result"] if response.status == 200 else []
        return {each["metric"]["service_name"] for each in series} == set(expected)
    prometheus.wait_for(scraped, "Prometheus to scrape all three", timeout=90)


def test_tls_by_reverse_proxy(launch, workdir):
    (workdir / "token").write_text("secret")
    host, port = Host(launch, "--token-file", "token"), free_port()
    host.start("shop", build("idle.c"))
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=proxy.test",
        "-keyout", "key.pem", "-out", "cert.pem", cwd=workdir)
    server = (documented("TLS").replace("/etc/pprofd", str(workdir))
              .replace("127.0.0.1:6061", host.daemon.address)
              .replace("listen 6443", f"listen 127.0.0.1:{port}"))
    paths = "".join(f"{kind}_temp_path {workdir}/{kind};"
                    for kind in ("client_body", "fastcgi", "proxy", "scgi", "uwsgi"))
    (workdir / "nginx.conf").write_text(
        f"daemon off; pid {workdir}/pid; events {{}} "
        f"http {{ access_log off; ssl_protocols TLSv1.3; {paths} {server} }}")
    launch.plain(servers.program("nginx"), "-c", workdir / "nginx.conf", "-e", "stderr",
                 address=f"127.0.0.1:{port}").wait_for_port()

    def fetch(address, route):
        return run("curl", "-sSf", "--cacert", workdir / "cert.pem", "--oauth2-bearer", "secret",
                   "--resolve", f"proxy.test:{port}:127.0.0.1", f"https://{address}{route}").stdout
    (entry,) = json.loads(fetch(f"proxy.test:{port}", "/targets"))
    assert "pprofd_" in fetch(entry["targets"][0], "/metrics?target=shop")


def scrape_loop(entry, plan, offset, stop):
    """Scrapes one path of one discovered target. Returns each scrape's start and failure."""
    path, seconds, interval, timeout = plan
    query = {"target": entry["labels"]["__param_target"]}
    if seconds:
        query["seconds"] = seconds
    outcomes, start = [], time.monotonic() + offset
    for due in range(0, SCRAPING_SECONDS, interval):
        if stop.wait(start + due - time.monotonic()):
            break
        began = time.monotonic()
        try:
            Endpoint(entry["targets"][0]).profile(path, timeout=timeout, **query)
            outcomes.append((began, None))
        except (AssertionError, OSError, http.client.HTTPException) as error:
            outcomes.append((began, f"{path}: {error!r}"))
    return outcomes


def churn(host, count):
    """Requests of every fate: answered, refused and abandoned."""
    for index in range(count):
        target = f"service-{10 + index % 40}"
        abandoned = host.daemon.request("profile", target=target)
        assert host.daemon.get("/metrics", target=target).status == 200
        assert host.daemon.get("/metrics", target="none").status == 404
        abandoned.connection.close()


@pytest.mark.slow
def test_fifty_services_scraped_while_some_fail(launch):
    host = Host(launch)
    names = [f"service-{index}" for index in range(50)]
    services = [host.start(name, build("idle.c")) for name in names]
    killed, stopped, restarted = range(0, 3), range(3, 6), range(6, 10)
    entries = json.loads(host.daemon.get("/targets").body)
    assert sorted(entry["labels"]["service_name"] for entry in entries) == sorted(names)
    before = host.targets()
    plans = PARCA + ALLOY
    churn(host, 100)

    stop = threading.Event()
    with ThreadPoolExecutor(len(entries) * len(plans)) as pool:
        try:
            loops = [(entry["labels"]["service_name"],
                      pool.submit(scrape_loop, entry, plan, index / 10, stop))
                     for index, entry in enumerate(entries) for plan in plans]
            time.sleep(6)  # until every service has been scraped once, and has profiles open
            for index in stopped:
                os.kill(services[index].pid, signal.SIGSTOP)
            for index in [*killed, *restarted]:
                os.kill(services[index].pid, signal.SIGKILL)
                services[index].wait()
            for index in restarted:
                host.start(names[index], build("idle.c"))
            all_back = time.monotonic()
            assert host.targets() == {name: before[name] for name in names[len(killed):]}
            outcomes = collections.defaultdict(list)
            for name, loop in loops:
                outcomes[name] += loop.result()
        finally:
            stop.set()

    def failures(name, since=0):
        return [failure for began, failure in outcomes[name] if failure and began >= since]
    for name in names[10:]:
        assert len(outcomes[name]) >= 2 * len(plans) and failures(name) == [], name
    for index in [*killed, *stopped]:
        assert failures(names[index])
    for index in restarted:
        assert failures(names[index], since=all_back) == []
        assert host.daemon.profile("goroutine", target=names[index]).samples

    settled_bytes = resources.private_bytes(host.daemon.pid)
    churn(host, 1000)
    wait_until(lambda: len(resources.descriptors(host.daemon.pid)) <= IDLE_DESCRIPTORS_MAX)
    print("daemon's private bytes:", settled_bytes, resources.private_bytes(host.daemon.pid))
    assert resources.private_bytes(host.daemon.pid) < settled_bytes + (128 << 10)
