"""`pprofd run --store` and `attach --store`: what is kept, whatever becomes of the program, of
pprofd and of the disk."""

import contextlib
import json
import os
import random
import shutil
import signal
import sqlite3
import time
from pathlib import Path

import pytest

from harness import NOBODY, PPROFD, ROOT, build, free_port, needs_root, run, wait_until
from harness.process import needs_perf_events, skip_unless_mountable
from harness.supervised import named

EVER = {"from": "-1h"}
MIB = 1 << 20


def record(launch, *command, store="store", flags=(), under=(), **options):
    """Returns once the program obeys."""
    address = f"127.0.0.1:{free_port()}"
    host = launch.plain(*under, PPROFD, "run", "--store", store, "--listen", address, "--name",
                        "dying", *flags, "--", *(command or [build("dying.c")]), address=address,
                        **options)
    host.order("work 1")
    return host


def open_store(launch, store="store", **options):
    address = f"127.0.0.1:{free_port()}"
    server = launch.plain(PPROFD, "open", "--listen", address, store, address=address, **options)
    server.wait_for_port()
    return server


def runs(server):
    return json.loads(server.get("timeline").text)["runs"]


def whole_past(host):
    """An answer for which the store was in time, so that it has been stored too."""
    answers = []

    def was_in_time():
        answers.append(host.profile(**EVER))
        return not any("from memory alone" in comment for comment in answers[-1].comments)
    wait_until(was_in_time, "the store to answer")
    return answers[-1]


def kill_all(host):
    """None is left to see the others go."""
    pids = host.all_pids()
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    wait_until(lambda: not host.all_pids(), "every process to end")


def messages(host):
    return [line for line in host.stderr.splitlines() if "profiles at" not in line]


@pytest.mark.parametrize("user", [None, pytest.param(NOBODY, marks=needs_root)])
@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGABRT, signal.SIGKILL])
def test_store_has_the_last_moment_and_the_signal(launch, number, user):
    host = record(launch, user=user)
    host.send(f"die {int(number)}")
    assert host.wait() == -number
    profile = open_store(launch).profile()
    assert profile.total("main", "die") >= 0.25e9, profile.describe()
    assert any(f"process {host.obeying_pid} was killed by signal {int(number)} ({number.name})"
               in comment for comment in profile.comments), profile.comments


def test_restart_continues_the_timeline_and_names_outlive_the_program(launch, workdir):
    program = shutil.copy(build("dying.c"), workdir / "program")
    first = record(launch, program, "an argument")
    first.order("work 300")
    first.send("quit 3")
    assert first.wait() == 3
    second = record(launch, program)
    second.order("work 200")
    served = whole_past(second)
    assert served.total("work", pid=first.obeying_pid) >= 0.25e9, served.describe()
    assert served.total("work", pid=second.obeying_pid) >= 0.15e9, served.describe()
    second.send("quit 0")
    assert second.wait() == 0

    os.unlink(program)
    os.rename(workdir / "store", workdir / "elsewhere")
    server = open_store(launch, "elsewhere")
    stored = server.profile(**EVER)
    assert stored.stacks("work") == served.stacks("work")
    assert {frame for sample in stored.select("work") for frame in sample.frames} == {
        frame for sample in served.select("work") for frame in sample.frames}
    assert any(frame.filename.endswith("dying.c") and frame.line for sample in stored.samples
               for frame in sample.frames)
    old, new = runs(server)
    assert (old["pid"], new["pid"]) == (first.obeying_pid, second.obeying_pid)
    assert old["command"] == f"{program} an argument"
    assert old["build_id"] == stored.mappings[0].build_id != ""
    assert old["start"] < old["end"] <= new["start"]


@pytest.mark.parametrize("kills", [6, pytest.param(200, marks=pytest.mark.slow)])
def test_store_holds_all_that_was_served_when_everything_is_killed(launch, kills):
    chance, served = random.Random(1), {}
    for _ in range(kills):
        host = record(launch)
        host.send("work 60000")
        for _ in range(chance.randint(1, 2)):
            time.sleep(chance.random() * 0.1)
            profile = whole_past(host)
            served[host.obeying_pid] = profile.total(pid=host.obeying_pid)
        assert all(profile.total(pid=pid) >= total for pid, total in served.items())
        host.request(**EVER, route="profile")
        time.sleep(chance.random() * 0.005)
        kill_all(host)
        assert messages(host) == []
    profile = open_store(launch).profile(**EVER)
    assert all(profile.total(pid=pid) >= total for pid, total in served.items())
    assert sum(served.values()) > 0


def test_store_keeps_up_with_no_request(launch, workdir):
    host = record(launch)
    host.order("work 300")
    wait_until(lambda: run(PPROFD, "top", workdir / "store", check=False).returncode == 0,
               "the store to be made")
    server = open_store(launch)
    wait_until(lambda: server.profile().total("work") >= 0.25e9, "the work to be stored")
    kill_all(host)
    assert any("pprofd was stopped or killed" in comment for comment in server.profile().comments)


def test_idle_program_is_recorded_with_little_fresh_memory(launch, workdir):
    """With no spare buffers it takes some 80 page faults a second."""
    host = record(launch)
    whole_past(host)
    server = open_store(launch)
    tasks = [task for name in ("pprofd-gather", "pprofd-store")
             for task in Path(f"/proc/{named(host, name)}/task").iterdir()
             if (task / "comm").read_text() in ("pprofd-record\n", "pprofd-store\n")]

    def faults_after(seconds):
        moment = time.time() + seconds
        wait_until(lambda: time.time() > moment and runs(server)[0]["end"] > moment,
                   "the idle seconds to be stored")
        return sum(int((task / "stat").read_text().rpartition(")")[2].split()[7]) for task in tasks)
    before, start = faults_after(4), time.monotonic()
    assert len(tasks) >= 2 and faults_after(4) - before < 20 * (time.monotonic() - start)
    assert server.profile("wall", **EVER).total() > 4e9


@pytest.mark.parametrize("start", ["exec ", ""], ids=["first-process", "child-of-a-shell"])
def test_leak_is_explained_after_the_oom_kill(limited_cgroup, launch, workdir, start):
    host = record(launch, "sh", "-c", f'echo $$ >"$0"; {start}"$1"; exit $?', limited_cgroup,
                  build("dying.c"), flags=["--heap"])
    host.order("keep 4")
    host.profile("heap")  # by now, pprofd has seen the program in its cgroup
    host.send("leak")
    assert host.wait() in (-signal.SIGKILL, 128 + signal.SIGKILL)
    heap = open_store(launch).profile("heap")
    assert 30 * MIB < heap.total("leak_for_ever") < 100 * MIB, heap.describe()
    top = run(PPROFD, "top", "--profile", "heap", workdir / "store").stdout
    assert "OOM killer" in top and 0 <= top.find("leak_for_ever") < (top + " keep").find(" keep")


def test_failed_service_is_recorded_before_what_it_leaves_is_killed(launch):
    host = record(launch, "sh", "-c", 'sleep 600 & exec "$0"', build("dying.c"),
                  under=["sh", "-c", 'SYSTEMD_EXEC_PID=$$ exec "$@"', "sh"])
    host.send(f"die {int(signal.SIGTERM)}")
    assert host.wait() == -signal.SIGTERM
    for pid in host.all_pids():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    profile = open_store(launch).profile()
    assert profile.total("main", "die") >= 0.2e9, profile.describe()
    assert any("SIGTERM" in comment for comment in profile.comments), profile.comments


@needs_perf_events
def test_attach_records_until_the_process_ends(launch):
    program = launch.plain(build("dying.c"))
    program.order("work 1")
    address = f"127.0.0.1:{free_port()}"
    attach = launch.plain(PPROFD, "attach", "--store", "store", "--listen", address, program.pid,
                          address=address)
    attach.wait_for_port()
    attach.profile(seconds=0.01)
    program.send(f"die {int(signal.SIGTERM)}")
    assert attach.wait() == 0
    profile = open_store(launch).profile()
    assert profile.total("main", "die") >= 0.2e9, profile.describe()
    assert any("SIGTERM" in comment for comment in profile.comments), profile.comments


@pytest.mark.parametrize("user", [None, pytest.param(NOBODY, marks=needs_root)])
def test_files_are_private_to_their_owner(launch, workdir, user):
    host = record(launch, store="new/store", user=user, umask=0)
    whole_past(host)
    paths = [workdir / "new", *(workdir / "new").rglob("*")]
    assert len(paths) == 6
    assert {(path.stat().st_uid, path.stat().st_mode & 0o077) for path in paths} == {
        (os.stat(f"/proc/{host.obeying_pid}").st_uid, 0)}


def await_message(host, part):
    def said():
        host.profile(**EVER)  # which writes first
        return any(part in line for line in messages(host))
    wait_until(said, f"the message {part!r}")


def assert_resumes(launch, host, cause, mend, store="store"):
    """It is said once, the program is served meanwhile, and nothing is missing afterwards."""
    await_message(host, cause)
    host.order("work 200")
    profile = host.profile(**EVER)
    assert profile.total("work") >= 0.15e9, profile.describe()
    assert any("from memory alone" in comment for comment in profile.comments), profile.comments
    mend()
    await_message(host, "again")
    assert len(messages(host)) == 2, host.stderr
    stored = open_store(launch, store).profile(**EVER)
    assert stored.total("work", pid=host.obeying_pid) == profile.total("work")


@needs_root
def test_full_disk(launch, workdir):
    (workdir / "disk").mkdir()
    skip_unless_mountable("tmpfs", workdir / "disk")
    mounter = launch.plain("unshare", "--mount", "sh", "-c",
                           "mount -t tmpfs -o size=2m none disk && echo mounted && exec cat")
    mounter.wait_for_output("mounted")
    inside = ["nsenter", f"--mount=/proc/{mounter.pid}/ns/mnt"]
    host = record(launch, store=workdir / "disk/store", under=inside)
    whole_past(host)
    filler = Path(f"/proc/{mounter.pid}/root{workdir}/disk/filler")
    with pytest.raises(OSError):
        filler.write_bytes(bytes(2 * MIB))
    await_message(host, "No space left")
    host.order("work 200")
    served = host.profile(**EVER).total("work")
    filler.unlink()
    await_message(host, "again")
    assert len(messages(host)) == 2, host.stderr
    kill_all(host)
    shutil.copytree(filler.with_name("store"), workdir / "store")
    assert open_store(launch).profile(**EVER).total("work") == served >= 0.15e9


def test_folder_that_cannot_be_written(launch, workdir):
    (workdir / "locked").mkdir(mode=0o555)
    host = record(launch, store="locked/store", user=NOBODY)
    assert_resumes(launch, host, "Permission denied", lambda: (workdir / "locked").chmod(0o777),
                   "locked/store")


def test_second_writer(launch):
    first = record(launch)
    whole_past(first)
    other = record(launch, flags=["--name", "other"])
    whole_past(other)
    second = record(launch)
    await_message(second, "another pprofd")
    assert "another pprofd" not in first.stderr + other.stderr
    other.send("quit 0")
    assert other.wait() == 0
    second.order("work 200")
    served = second.profile(**EVER).total("work")
    first.send("quit 0")
    whole_past(second)
    # On a busy machine, one of them may also have waited too long for the database.
    assert second.stderr.count("another pprofd") == 1 and "again" in messages(second)[-1]
    stored = open_store(launch).profile(**EVER, target="dying")
    assert stored.total("work", pid=second.obeying_pid) == served >= 0.15e9


def test_damaged_store(launch, workdir):
    (workdir / "store").mkdir()
    (workdir / "store/profiles.db").write_bytes(b"not a database" * 1000)
    refusal = run(PPROFD, "open", workdir / "store", check=False)
    assert refusal.returncode == 1 and "is damaged" in refusal.stderr
    host = record(launch)
    host.send("die 11")
    assert host.wait() == -signal.SIGSEGV
    (message,) = messages(host)
    (kept,) = (workdir / "store").glob("profiles.db.damaged-*[0-9]")
    assert kept.name in message and kept.read_bytes() == b"not a database" * 1000
    assert open_store(launch).profile().total("die") > 0


def test_newer_format_is_refused_by_name_and_the_program_runs(launch, workdir):
    shutil.copytree(ROOT / "tests/stores/version-1", workdir / "store")
    with contextlib.closing(sqlite3.connect(workdir / "store/profiles.db")) as database:
        database.execute("PRAGMA user_version = 7")
    before = (workdir / "store/profiles.db").read_bytes()
    for command in "open", "top":
        refusal = run(PPROFD, command, workdir / "store", check=False)
        assert refusal.returncode != 0 and "format version 7" in refusal.stderr
    host = record(launch)
    host.send("quit 0")
    assert host.wait() == 0
    (message,) = messages(host)
    assert "format version 7" in message
    assert (workdir / "store/profiles.db").read_bytes() == before


def test_store_of_format_1_opens_where_nothing_can_be_written(launch, workdir):
    shutil.copytree(ROOT / "tests/stores/version-1", workdir / "store")
    (workdir / "store/profiles.db").chmod(0o444)
    (workdir / "store").chmod(0o555)
    profile = open_store(launch, user=NOBODY).profile("block", **{"from": 1700000000})
    assert {sample.stack for sample in profile.samples} == {
        ("main", function, "inlined") for function in ("parse", "render", "wait_for_lock")}
    assert profile.mappings[0][:2] == ("/usr/bin/example", "0123456789abcdef")
    (workdir / "store").chmod(0o755)


def test_program_is_served_while_the_disk_hangs(launch):
    host = record(launch)
    whole_past(host)
    writer = named(host, "pprofd-store")
    os.kill(writer, signal.SIGSTOP)
    host.order("work 200")
    served = host.profile(**EVER).total("work")
    os.kill(writer, signal.SIGCONT)
    host.send("quit 0")
    assert host.wait() == 0
    assert open_store(launch).profile(**EVER).total("work") == served >= 0.15e9


@pytest.mark.parametrize("arguments, cause", [
    ("--history 2d", "at most 24h without --store"), ("--store s --history 91d", "90d"),
    ("--store s --history 0", "would keep nothing"), ("--store-size 1g", "needs --store"),
    ("--store s --store-size 4k", "at least 256KiB")])
def test_settings_that_do_not_go_together_are_refused(workdir, arguments, cause):
    result = run(PPROFD, "run", *arguments.split(), "touch", "ran", check=False, cwd=workdir)
    assert result.returncode == 2 and cause in result.stderr
    assert list(workdir.iterdir()) == []


@pytest.mark.parametrize("variables, seconds", [({}, 7 * 86400),
                                                ({"PPROFD_HISTORY": " 30D"}, 30 * 86400)])
def test_history_is_longer_with_a_store(launch, variables, seconds):
    host = record(launch, env=variables)
    assert json.loads(host.get("status").text)["history_seconds"] == seconds
    host.order("work 500")
    assert host.profile(**EVER).whole_share() > 0.9
