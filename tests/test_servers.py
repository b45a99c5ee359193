"""Stock servers, under load, give whole stacks and have no error of their own."""

import os
import re
import signal

from harness import resources, servers, wait_until
from harness.main_job import check_main_job
from harness.servers import assert_whole, gather

FLAGS = ["--hz", 1000]


def pids_in(profiles, *names):
    return {sample.labels["pid"] for profile in profiles for sample in profile.select(*names)}


def assert_quiet(host):
    assert len(re.findall("^pprofd:", host.stderr, re.MULTILINE)) == 1, host.stderr


def test_main_job(launch):
    check_main_job(launch)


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
    assert load.popen.poll() is None, load.describe()
    load.popen.kill()
    wait_until(lambda: "saving terminated with success" in server.log.read_text(), "the save")
    servers.redis_cli(server, "shutdown", "nosave")
    wait_until(lambda: not host.family(), "Redis to end")
    assert not re.search("BUG REPORT|saving error|terminated by signal", server.log.read_text())
    assert_quiet(host)


def test_nginx_across_a_reload(launch, workdir):
    server = servers.nginx(launch, flags=FLAGS)
    host = server.host
    master = int(wait_until(lambda: (workdir / "nginx.pid").exists()
                            and (workdir / "nginx.pid").read_text()))
    load = launch.plain(*server.load_command)
    previous = set()
    for _ in range(2):
        workers = wait_until(lambda: len(pids := set(host.family()) - {master} - previous) == 2
                             and pids, "two new workers")
        profiles = gather(host, lambda profiles: workers <= pids_in(profiles, "deflate"))
        assert_whole(profiles)
        assert all(resources.status(pid, "Uid") != "0" for pid in workers)
        request = host.begin(seconds=1)
        os.kill(master, signal.SIGHUP)
        assert request.profile().total("ngx_process_events_and_timers") > 0
        previous |= workers
    load.popen.send_signal(signal.SIGINT)
    assert load.wait() == 0 and "Non-2xx" not in load.stdout, load.describe()
    os.kill(master, signal.SIGTERM)
    wait_until(lambda: not host.family(), "nginx to end")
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
    host.popen.terminate()
    assert host.wait() == 0
    assert len(host.stderr.splitlines()) == 1, host.stderr


def test_postgresql_with_a_process_for_each_transaction(launch):
    server = servers.postgresql(launch, flags=FLAGS)
    host = server.host
    try:
        load = launch.plain(*server.load_command)
        profiles = gather(host, lambda profiles: len(pids_in(profiles, "PostgresMain")) >= 20)
        assert_whole(profiles)
        assert load.popen.poll() is None, load.describe()
        assert not re.search("ERROR|FATAL|PANIC|terminated by signal", host.stderr)
    finally:
        host.popen.send_signal(signal.SIGINT)  # if killed, it would leave shared memory behind
        assert host.wait() == 0
    assert_quiet(host)
