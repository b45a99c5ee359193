"""The units, the drop-in and the Debian packages, under a real systemd where one boots."""

import json
import os
import re
import shutil
import socket

import pytest

from harness import (BUILD, PPROFD, PREFIX, ROOT, Endpoint, Profile, free_port, needs_root, run,
                     systemd, wait_until)
from harness.paths import locked
from harness.servers import SAMPLED_NS_MIN, assert_whole

UNITS = PREFIX / "lib/systemd/system"
DAEMON = Endpoint("127.0.0.1:6061")  # in the machine's own network namespace


@pytest.fixture
def machine():
    with systemd.booted() as booted:
        yield booted


def test_units_verify():
    result = run("systemd-analyze", "verify", UNITS / "pprofd.service", UNITS / "pprofd.socket",
                 env={"MANPATH": PREFIX / "share/man"})
    assert "pprofd" not in result.stdout + result.stderr


def test_exposure_is_low():
    report = run("systemd-analyze", "security", "--offline=true", UNITS / "pprofd.service").stdout
    assert float(re.search(r"Overall exposure level .*: ([\d.]+)", report)[1]) <= 2.0


def test_activation_readiness_and_watchdog(launch, workdir):
    address = f"127.0.0.1:{free_port()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(workdir / "notify"))
        manager.settimeout(30)
        daemon = launch.plain("systemd-socket-activate", "-l", address,
                              "-E", "WATCHDOG_USEC=300000", "-E", f"NOTIFY_SOCKET={workdir}/notify",
                              PPROFD, "serve", "--runtime-dir", "run", address=address)
        daemon.wait_for_port()
        assert [manager.recv(64) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    assert daemon.get("/targets").text == "[]"
    assert f"http://{address}/" in daemon.stderr


def redis_url(route, **query):
    return DAEMON.url(route, target="redis-server", **query)


def check_redis_under_load(machine, url):
    profiles = []

    def enough():
        profiles.append(machine.profile_under_load(url))
        return sum(each.total() - each.total("[unsampled]") for each in profiles) >= SAMPLED_NS_MIN
    wait_until(enough, "enough samples", timeout=120)
    assert_whole(profiles)
    assert any(each.total("main", "processCommand", "zslInsert") for each in profiles), \
        profiles[-1].describe()


def check_redis_with_the_drop_in(machine, prefix):
    machine.shell(f"""
        mkdir -p /etc/systemd/system/redis-server.service.d
        ln -s {prefix}/share/pprofd/pprofd.conf /etc/systemd/system/redis-server.service.d/
        systemctl daemon-reload && systemctl restart redis-server""")
    assert "Seccomp:\t2" in machine.shell("cat /proc/$(pidof redis-server)/status").stdout

    def targets():
        return wait_until(lambda: json.loads(machine.fetch(DAEMON.url("/targets"))), "a target")
    (entry,) = targets()
    assert entry["labels"] == {
        "service_name": "redis-server", "__param_target": "redis/redis-server", "user": "redis",
        "instance": "127.0.0.1:6061/redis/redis-server", "systemd_unit": "redis-server.service"}
    check_redis_under_load(machine, redis_url("profile", seconds=3))

    # A system call that its filter forbids would kill Redis, or the child that saves.
    machine.run("redis-cli", "bgsave")
    wait_until(lambda: "rdb_bgsave_in_progress:0" in machine.run("redis-cli", "info").stdout)
    assert "rdb_last_bgsave_status:ok" in machine.run("redis-cli", "info").stdout
    for kind in json.loads(machine.fetch(redis_url("status")))["profiles"]:
        query = {"seconds": 0.2} if kind["windowed"] else {}
        Profile(machine.fetch(redis_url(kind["route"], **query)))
    machine.run("systemctl", "restart", "redis-server")
    assert targets() == [entry]
    log = machine.run("journalctl", "-u", "redis-server", "-u", "pprofd").stdout
    assert not re.search(r"Failed(?!.*, ignoring:)|exited|redis-server\[\d+\]: pprofd", log), log


def install_in_usr_local(machine):
    copy = machine.root / "usr/local"
    shutil.copytree(PREFIX, copy, symlinks=True, dirs_exist_ok=True)
    for path in (copy / "share/pprofd/pprofd.conf", copy / "lib/systemd/system/pprofd.service"):
        path.write_text(path.read_text().replace(str(PREFIX), "/usr/local"))
    machine.shell("systemd-sysusers pprofd.conf && systemd-tmpfiles --create pprofd.conf && "
                  "systemctl enable --now pprofd.socket")


@needs_root
def test_redis_under_its_own_unit(machine):
    install_in_usr_local(machine)
    check_redis_with_the_drop_in(machine, "/usr/local")


@needs_root
def test_one_line_makes_the_daemon_store(machine):
    install_in_usr_local(machine)

    def starts_at_boot():
        return "pprofd.service" in machine.shell(
            "systemctl daemon-reload && systemctl show -P Wants multi-user.target").stdout
    assert not starts_at_boot()
    machine.shell("""
        echo PPROFD_STORE=/var/lib/pprofd >>/etc/default/pprofd && systemctl restart pprofd
        mkdir -p /etc/systemd/system/redis-server.service.d
        ln -s /usr/local/share/pprofd/pprofd.conf /etc/systemd/system/redis-server.service.d/""")
    assert starts_at_boot()
    machine.shell("systemctl restart redis-server")
    machine.shell("redis-benchmark -q -n 100000 -P 16 -r 100000 zadd set __rand_int__ __rand_int__")
    wait_until(lambda: "zsl" in machine.shell("/usr/local/bin/pprofd top /var/lib/pprofd",
                                              check=False).stdout, "the work to be stored")
    machine.shell("systemctl stop redis-server")
    wait_until(lambda: b"Ended: process" in machine.fetch(DAEMON.url("/")), "its ending")
    machine.shell("systemctl restart pprofd")
    assert Profile(machine.fetch(redis_url("profile", seconds=600))).total("main", "processCommand")
    assert machine.shell("stat -c %a.%U /var/lib/pprofd").stdout == "700.pprofd\n"
    log = machine.run("journalctl", "-u", "pprofd").stdout
    assert not re.search("not stored|not recording|cannot", log), log


@needs_root
def test_supervised_service_notifies_and_stops(machine):
    install_in_usr_local(machine)
    machine.shell("cat >/etc/systemd/system/cache.service", input="""[Service]
        ExecStart=/usr/local/bin/pprofd run --output /tmp/cache.pb.gz --listen 6060 -- \\
            redis-server --supervised systemd --bind 127.0.0.1 --logfile /tmp/cache.log --dir /tmp
        Type=notify
        NotifyAccess=all
        KillMode=mixed
        """)
    machine.shell("systemctl start cache")
    assert machine.run("redis-cli", "ping").stdout == "PONG\n"
    assert machine.fetch("127.0.0.1:6060/debug/pprof/cmdline").startswith(b"redis-server\0")
    machine.shell("redis-benchmark -q -n 100000 -P 16 -r 100000 zadd set __rand_int__ __rand_int__")
    result = machine.shell("systemctl stop cache; systemctl show -P Result cache").stdout
    assert result == "success\n"
    assert (machine.root / "tmp/cache.log").read_text().count("Received SIGTERM") == 1
    profile = Profile((machine.root / "tmp/cache.pb.gz").read_bytes(), full=True)
    assert profile.total("main", "processCommand")


@needs_root
def test_forking_service_behind_a_token(machine):
    install_in_usr_local(machine)
    machine.shell(r"""
        cd /etc/systemd/system && mkdir nginx.service.d pprofd.service.d /etc/pprofd
        ln -s /usr/local/share/pprofd/pprofd.conf nginx.service.d/
        (umask 077 && echo secret >/etc/pprofd/token)
        printf '%s\n' [Service] LoadCredential=token:/etc/pprofd/token \
            Environment=PPROFD_TOKEN_FILE=/run/credentials/pprofd.service/token \
            >pprofd.service.d/token.conf
        systemctl daemon-reload && systemctl start nginx""")
    assert "token is missing" in machine.run("curl", "-s", DAEMON.url("/targets")).stdout

    def units():
        listed = machine.run("curl", "-sf", "-u", ":secret", DAEMON.url("/targets")).stdout
        return [entry["labels"].get("systemd_unit") for entry in json.loads(listed)]
    wait_until(lambda: units() == ["nginx.service"], "nginx alone, with its unit")


@needs_root
def test_only_units_that_restrict_their_files_get_a_mount_namespace(machine):
    install_in_usr_local(machine)
    units = {  # the unit's file, its settings, and where the drop-in is
        "plain": ("plain", "", "plain"),
        "relaxed": ("relaxed", "ProtectSystem=strict\nProtectSystem=no", "relaxed"),
        "strict": ("strict", "ProtectSystem = strict", "strict"),
        "dynamic@one": ("dynamic@", "DynamicUser=true", "dynamic@one"),
        "group-closed": ("group-closed", "NoExecPaths=/usr/local", "group-"),
        "group-open": ("group-open", "", "group-"),
    }
    for name, settings, drop_in in units.values():
        machine.shell(f"""
            cd /etc/systemd/system && cat >{name}.service && mkdir -p {drop_in}.service.d
            ln -sf /usr/local/share/pprofd/pprofd.conf {drop_in}.service.d/""",
                      input=f"[Service]\nExecStart=/bin/sleep 600\n{settings}\n")
    machine.shell(f"systemctl daemon-reload && systemctl start {' '.join(units)}")
    wait_until(lambda: set(units) == {entry["labels"]["service_name"] for entry in
                                      json.loads(machine.fetch(DAEMON.url("/targets")))},
               "every unit to be a target")

    def shares_mounts(unit):
        return machine.shell(f"test /proc/$(systemctl show -P MainPID {unit})/ns/mnt -ef "
                             "/proc/1/ns/mnt", check=False).returncode == 0
    assert set(filter(shares_mounts, units)) == {"plain", "relaxed", "group-open"}


def test_packages_declare_the_libraries_that_the_build_needs():
    needed = re.findall(r"^\S+-dev$", (ROOT / "scripts/packages.d/build.txt").read_text(), re.M)
    control = (ROOT / "debian/control").read_text()
    assert needed and [name for name in needed if f" {name}," not in control] == []


@pytest.fixture
def packages(workdir):
    with locked(BUILD / "dist.lock"):
        run("make", "dist", cwd=BUILD, timeout=600)
        run("tar", "-xf", max(BUILD.glob("pprofd-*.tar.gz"), key=os.path.getmtime), cwd=workdir)
    (sources,) = workdir.iterdir()
    run("dpkg-buildpackage", "-b", "-us", "-uc", cwd=sources, timeout=840)
    return sorted(workdir.glob("pprofd*_*.deb"))


@needs_root
@pytest.mark.slow
def test_packages_install_work_and_purge(packages, machine):
    for package in packages:
        shutil.copy(package, machine.root / "tmp")
    machine.shell("dpkg --install /tmp/*.deb")
    assert "libpprofd.so.0" in machine.run("ldconfig", "-p").stdout
    check_redis_with_the_drop_in(machine, "/usr")

    machine.shell("rm -r /etc/systemd/system/redis-server.service.d; systemctl daemon-reload; "
                  "systemctl stop redis-server; "
                  "systemd-run --uid=nobody --unit=job pprofd run -- redis-server --save ''")
    wait_until(lambda: machine.run("redis-cli", "ping", check=False).stdout == "PONG\n")
    check_redis_under_load(machine, "localhost:6060/debug/pprof/profile?seconds=3")
    machine.run("systemctl", "stop", "job")

    machine.shell("cc -x c - -o /tmp/linked $(pkg-config --cflags --libs pprofd) && /tmp/linked",
                  input="#include <pprofd.h>\nint main(void) { return pprofd_start(0); }\n")

    machine.run("dpkg", "--purge", *(package.name.split("_")[0] for package in packages))
    assert machine.run("systemctl", "is-active", "pprofd.socket", "pprofd.service",
                       check=False).stdout.split() == ["inactive", "inactive"]
    left = machine.shell("find /etc /lib/ /run /usr/bin /usr/include /usr/share /var/lib/systemd "
                         "/var/lib/dpkg -name '*pprofd*' ! -path '/run/systemd/*'").stdout
    assert left == ""
