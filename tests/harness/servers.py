"""Debian's own servers under the profiler, each with a load.

Each function takes a Launcher and flags for `pprofd run`, and returns a Server that is ready.
"""

import glob
import os
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path

from .process import NOBODY, Process, free_port, run, wait_until

LOAD_SECONDS = 600  # a load ends with its test
SAMPLED_NS_MIN = 1.5e9

MEMCACHED_LOAD = """
import socket, sys
connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
batch = b"".join(b"set key%d 0 0 5 noreply\\r\\nvalue\\r\\n" % i for i in range(2000))
replies = connection.makefile("rb")
while True:
    connection.sendall(batch + b"get absent\\r\\n")
    assert replies.readline() == b"END\\r\\n"
"""


@dataclass
class Server:
    host: Process
    port: int
    log: Path
    load_command: list


def program(name):
    directories = [os.environ["PATH"], "/usr/sbin", *sorted(glob.glob("/usr/lib/postgresql/*/bin"))]
    path = shutil.which(name, path=os.pathsep.join(reversed(directories)))
    assert path, f"{name} is missing; scripts/install-packages installs it"
    return Path(path)


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _ready(host, port, log, load_command):
    host.wait_for(lambda: _accepts(port), "the server to listen")
    host.wait_for(host.is_serving, "the profiler to serve")
    return Server(host, port, log, load_command)


def redis(launch, *options, flags=(), executable=None, **launch_options):
    port, log = free_port(), launch.directory / "redis.log"
    host = launch.run(executable or program("redis-server"), "--bind", "127.0.0.1", "--port", port,
                      "--save", "", "--logfile", log, *options, flags=flags, user=NOBODY,
                      **launch_options)
    return _ready(host, port, log, ["redis-benchmark", "-p", port, "-q", "-l", "-P", 32, "-r",
                                    1000000, "-n", 100000000, "zadd", "set", "__rand_int__",
                                    "__rand_int__"])


def redis_cli(server, *command):
    return run("redis-cli", "-p", server.port, *command).stdout


def nginx(launch, flags=(), **launch_options):
    """A daemon with two workers, which are unprivileged if the tests run as root."""
    port, directory = free_port(), launch.directory
    (directory / "index.html").write_text("".join(f"<p>{i * i}</p>\n" for i in range(2000)))
    temporary_paths = "".join(f"{kind}_temp_path {directory}/{kind};"
                              for kind in ("client_body", "fastcgi", "proxy", "scgi", "uwsgi"))
    (directory / "nginx.conf").write_text(f"""
        worker_processes 2;
        pid {directory}/nginx.pid;
        error_log {directory}/nginx.log warn;
        events {{}}
        http {{
            access_log off;
            gzip on;
            {temporary_paths}
            server {{ listen 127.0.0.1:{port} reuseport; root {directory}; }}
        }}""")
    host = launch.run(program("nginx"), "-c", directory / "nginx.conf", "-e", "stderr", flags=flags,
                      **launch_options)
    assert host.wait() == 0, host.describe()
    # The daemon writes its pid file, and then starts the workers, after its parent has ended.
    host.wait_for(lambda: len(host.family()) == 3, "the master and two workers")
    return _ready(host, port, directory / "nginx.log",
                  ["wrk", "-t1", "-c32", f"-d{LOAD_SECONDS}", "-H", "Accept-Encoding: gzip",
                   f"http://127.0.0.1:{port}/"])


def memcached(launch, flags=()):
    port = free_port()
    host = launch.run(program("memcached"), "-l", "127.0.0.1", "-p", port, "-u", "nobody",
                      flags=flags)
    return _ready(host, port, None, ["/usr/bin/python3", "-c", MEMCACHED_LOAD, port])


def postgresql(launch, flags=()):
    """Its load makes a new connection, and so a new process, for each transaction."""
    port, data = free_port(), launch.directory / "data"
    setup = launch.plain(program("initdb"), "-D", data, "-U", "test", "-A", "trust", "--no-sync",
                         "--no-locale", user=NOBODY)
    assert setup.wait(120) == 0, setup.describe()
    host = launch.run(program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "",
                      "-F", "-c", "dynamic_shared_memory_type=mmap", flags=flags, user=NOBODY)
    host.wait_for(lambda: "ready to accept" in host.stderr, "PostgreSQL to start")
    pgbench = [program("pgbench"), "-h", "127.0.0.1", "-p", port, "-U", "test"]
    run(*pgbench, "-i", "-q", "postgres")
    return _ready(host, port, None, [*pgbench, "-C", "-c", 4, "-T", LOAD_SECONDS, "postgres"])


def gather(host, until=lambda profiles: True, each_time=lambda: None):
    """Fetches profiles until they satisfy `until` and hold enough samples to judge a percentage.

    `each_time` is called within each window.
    """
    profiles = []

    def enough():
        request = host.begin(seconds=1.5)
        each_time()
        profiles.append(request.profile())
        sampled_ns = sum(profile.total() - profile.total("[unsampled]") for profile in profiles)
        return sampled_ns >= SAMPLED_NS_MIN and until(profiles)

    try:
        wait_until(enough, "enough samples", timeout=60)
    except AssertionError as error:
        raise AssertionError("\n".join(profile.describe() for profile in profiles[-1:])) from error
    return profiles


def whole_share(profiles):
    """Of the time that was sampled."""
    sampled = sum(profile.total() - profile.total("[unsampled]") for profile in profiles)
    return sum(profile.total(where=lambda sample: sample.whole) for profile in profiles) / sampled


def assert_whole(profiles):
    assert whole_share(profiles) >= 0.99, "\n".join(
        profile.describe(where=lambda sample: not sample.whole) for profile in profiles)
