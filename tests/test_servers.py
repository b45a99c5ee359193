"""Stock servers, under load, give whole stacks and have no error of their own."""

import os
import re
import signal

import pytest

from harness import EMBEDDED, NOBODY, SUPERVISED, Launcher, resources, servers, wait_until
from harness.main_job import check_main_job
from harness.servers import assert_whole, gather, whole_share

pytestmark = pytest.mark.both_placements

FLAGS = ["--hz", 1000]
CAP_SYS_PTRACE = 19
WITHOUT_PTRACE = ["setpriv", "--bounding-set", "-sys_ptrace"] if os.getuid() == 0 else []


def titles_in(profiles, function):
    return {sample.labels.get("process_title") for profile in profiles
            for sample in profile.select(function)}


def pids_in(profiles, *names):
    return {sample.labels["pid"] for profile in profiles for sample in profile.select(*names)}


def assert_quiet(host):
    assert len(re.findall("^pprofd:", host.stderr, re.MULTILINE)) == 1, host.stderr


def test_main_job(launch):
    check_main_job(launch)


@pytest.mark.always_both
def test_redis_daemonized_and_saving(launch):
    server = servers.redis(launch, "--daemonize", "yes", "--enable-debug-command", "yes",
                           flags=FLAGS)
    host = server.host
    assert host.wait() == 0
    daemon = int(re.search(r"process_id:(\d+)", servers.redis_cli(server, "info"))[1])
    servers.redis_cli(server, "debug", "populate", 300000)
    load = launch.plain(*server.load_command)
    profiles = gather(host, each_time=lambda: servers.redis_cli(server, "bgsave"),
                      until=lambda profiles: pids_in(profiles, "rdbSaveRio"))
    assert_whole(profiles)
    assert pids_in(profiles, "zslInsert") == {daemon}
    assert daemon not in pids_in(profiles, "rdbSaveRio")
    assert titles_in(profiles, "zslInsert") == {None}
    assert "redis-rdb-bgsave" in titles_in(profiles, "rdbSaveRio")
    assert load.popen.poll() is None, load.describe()
    load.popen.kill()
    wait_until(lambda: "saving terminated with success" in server.log.read_text(), "the save")
    servers.redis_cli(server, "shutdown", "nosave")
    wait_until(lambda: not host.all_pids(), "Redis to end")
    assert not re.search("BUG REPORT|saving error|terminated by signal", server.log.read_text())
    assert_quiet(host)


@pytest.mark.always_both
def test_nginx_across_a_reload(launch, workdir):
    server = servers.nginx(launch, flags=FLAGS, under=WITHOUT_PTRACE)
    host = server.host
    assert not any(int(resources.status(pid, "CapPrm"), 16) >> CAP_SYS_PTRACE & 1
                   for pid in host.all_pids())
    master = int(wait_until(lambda: (workdir / "nginx.pid").exists()
                            and (workdir / "nginx.pid").read_text()))
    load = launch.plain(*server.load_command)
    previous = set()
    for _ in range(2):
        workers = wait_until(lambda: len(pids := set(host.family()) - {master} - previous) == 2
                             and pids, "two new workers")
        profiles = gather(host, lambda profiles: workers <= pids_in(profiles, "deflate"))
        assert_whole(profiles)
        assert "nginx: worker process" in titles_in(profiles, "deflate")
        assert all(resources.status(pid, "Uid") != "0" for pid in workers)
        request = host.begin(seconds=1)
        os.kill(master, signal.SIGHUP)
        assert request.profile().total("ngx_process_events_and_timers") > 0
        previous |= workers
    load.popen.send_signal(signal.SIGINT)
    assert load.wait() == 0 and "Non-2xx" not in load.stdout, load.describe()
    os.kill(master, signal.SIGTERM)
    wait_until(lambda: not host.all_pids(), "nginx to end")
    assert server.log.read_text() == ""
    assert_quiet(host)


def test_memcached_as_another_user(launch):
    server = servers.memcached(launch, flags=FLAGS)
    host = server.host
    load = launch.plain(*server.load_command)
    profiles = gather(host)
    assert_whole(profiles)
    assert pids_in(profiles, "event_base_loop") == {host.pid}
    assert resources.status(host.pid, "Uid") != "0"
    assert load.popen.poll() is None, load.describe()
    load.popen.kill()
    os.kill(host.pid, signal.SIGTERM)
    assert host.wait() == 0
    assert len(host.stderr.splitlines()) == 1, host.stderr


@pytest.mark.slow
def test_postgresql_with_a_process_for_each_transaction(launch):
    server = servers.postgresql(launch, flags=FLAGS)
    host = server.host
    try:
        load = launch.plain(*server.load_command)
        profiles = gather(host, lambda profiles: len(pids_in(profiles, "PostgresMain")) >= 20)
        assert_whole(profiles)
        assert load.popen.poll() is None, load.describe()
        assert "postgres: test postgres" in titles_in(profiles, "PostgresMain")
        assert not re.search("ERROR|FATAL|PANIC|terminated by signal", host.stderr)
    finally:
        host.popen.send_signal(signal.SIGINT)  # if killed, it would leave shared memory behind
        assert host.wait() == 0
    assert_quiet(host)


@pytest.mark.slow
@pytest.mark.parametrize("name, options", [
    ("redis", {}), ("nginx", {"user": NOBODY}), ("nginx", {"under": WITHOUT_PTRACE}),
    ("postgresql", {})], ids=["redis", "nginx", "nginx-after-setuid", "postgresql"])
def test_supervised_stacks_are_as_whole_as_embedded(name, options):
    """Only nginx-after-setuid runs pprofd as root."""
    def measure(placement):
        with Launcher(placement) as launch:
            server = getattr(servers, name)(launch, flags=FLAGS, **options)
            load = launch.plain(*server.load_command)
            profiles = gather(server.host) + gather(server.host)
            load.popen.kill()
            server.host.popen.send_signal(signal.SIGINT)  # for PostgreSQL's shared memory
            server.host.wait()
        unsampled = (sum(profile.total("[unsampled]") for profile in profiles)
                     / sum(profile.total() for profile in profiles))
        print(f"{placement}: {whole_share(profiles):.2%} whole, {unsampled:.2%} unsampled")
        return whole_share(profiles)

    assert measure(SUPERVISED) >= measure(EMBEDDED) - 0.005
