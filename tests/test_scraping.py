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

from harness import (ROOT, Endpoint, build, free_port, go_pprof, resources, run, servers,
                     wait_until)
from harness.daemon import Host

# Each path is a target with its own loop: (path, seconds to ask for, interval, time-out).
SNAPSHOTS = ["allocs", "block", "goroutine", "mutex"]
PARCA = [("profile", 10, 10, 13)] + [(path, None, 10, 13) for path in SNAPSHOTS]
ALLOY = [("profile", 14, 15, 24)] + [(path, None, 15, 10) for path in SNAPSHOTS]
SCRAPING_SECONDS = 30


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


def test_real_servers_behind_one_port(launch):
    host = Host(launch)
    expected = {"redis-server": "zslInsert", "nginx": "deflate", "postgres": "PostgresMain"}
    started = [start(BehindDaemon(host))
               for start in (servers.redis, servers.nginx, servers.postgresql)]
    for server, (name, function) in zip(started, expected.items()):
        load = launch.plain(*server.load_command)
        url = host.daemon.url("profile", seconds=2, target=name)
        top = go_pprof("-top", "-cum", "-nodefraction=0", url).stdout
        load.popen.kill()
        assert set(top.split()) & set(expected.values()) == {function}, top

    configuration = documented("Prometheus").replace("127.0.0.1:6061", host.daemon.address)
    (launch.directory / "prometheus.yml").write_text(
        "global: {scrape_interval: 1s}\n" + configuration)
    address = f"127.0.0.1:{free_port()}"
    prometheus = launch.plain("prometheus", "--config.file=prometheus.yml",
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
    """Scrapes one path of one discovered target. Returns each scrape's failure, or None."""
    path, seconds, interval, timeout = plan
    query = {"target": entry["labels"]["__param_target"]}
    if seconds:
        query["seconds"] = seconds
    outcomes, start = [], time.monotonic() + offset
    for due in range(0, SCRAPING_SECONDS, interval):
        if stop.wait(start + due - time.monotonic()):
            break
        try:
            Endpoint(entry["targets"][0]).profile(path, timeout=timeout, **query)
            outcomes.append(None)
        except (AssertionError, OSError, http.client.HTTPException) as error:
            outcomes.append(f"{path}: {error!r}")
    return outcomes


def churn(host, count):
    """Requests of every fate: answered, refused and abandoned."""
    for index in range(count):
        target = f"service-{10 + index % 40}"
        abandoned = host.daemon.request("profile", target=target)
        assert host.daemon.get("/metrics", target=target).status == 200
        assert host.daemon.get("/metrics", target="none").status == 404
        abandoned.connection.close()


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
    idle_descriptors = wait_until(lambda: len(found := resources.descriptors(host.daemon.pid)) < 16
                                  and len(found))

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
            assert host.targets() == {name: before[name] for name in names[len(killed):]}
            outcomes = collections.defaultdict(list)
            for name, loop in loops:
                outcomes[name].append(loop.result())
        finally:
            stop.set()

    for name in names[10:]:
        assert all(outcomes[name]) and not any(map(any, outcomes[name])), (name, outcomes[name])
    for index in [*killed, *stopped]:
        assert any(map(any, outcomes[names[index]]))
    for index in restarted:
        assert [loop[-1] for loop in outcomes[names[index]] if loop[-1]] == []

    settled_bytes = resources.private_bytes(host.daemon.pid)
    churn(host, 1000)
    wait_until(lambda: len(resources.descriptors(host.daemon.pid)) <= idle_descriptors)
    print("daemon's private bytes:", settled_bytes, resources.private_bytes(host.daemon.pid))
    assert resources.private_bytes(host.daemon.pid) < settled_bytes + (128 << 10)
