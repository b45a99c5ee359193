"""What 32-bit words change, other than unwinding."""

import re

import pytest

from harness import PPROFD, Profile, build, machine, resources, run, wait_until
from harness.hosts import SOURCES
from harness.supervised import named

MIB = 1 << 20
# What threads take: the main one's signal stack and guard; and when embedded, the stacks of the
# profiler's two, and the arena that glibc's malloc makes for the first of them to call it.
THREAD_BYTES = 320 << 10
OWN_THREADS_BYTES = 2 * MIB + MIB // 2 + MIB
TIMED = ["pthread_mutex_timedlock", "pthread_mutex_clocklock", "pthread_rwlock_timedrdlock",
         "pthread_rwlock_timedwrlock", "pthread_rwlock_clockrdlock", "pthread_rwlock_clockwrlock",
         "pthread_cond_timedwait", "pthread_cond_clockwait", "mtx_timedlock", "cnd_timedwait",
         "sem_timedwait", "sem_clockwait"]


@pytest.mark.parametrize("flags", ["", "-D_TIME_BITS=64 -D_FILE_OFFSET_BITS=64"],
                         ids=["time32", "time64"])
def test_timed_waits_with_either_size_of_time(workdir, flags):
    run(PPROFD, "run", "--locks", "--profile", "block", "--output", workdir / "block.pb.gz", "--",
        build("deadlines.c", "-pthread", *flags.split()))
    profile = Profile((workdir / "block.pb.gz").read_bytes())
    waits = profile.select("wait_for_each", thread="waiter")
    for call in TIMED:
        assert any(call in name for sample in waits for name in sample.stack), profile.describe()


def reserved_bytes(pid):
    """All but the files on disk."""
    rows = [line.split() for line in machine.read(f"/proc/{pid}/maps").splitlines()]
    bounds = [row[0].split("-") for row in rows if len(row) == 5 or "memfd:" in row[5]]
    return sum(int(limit, 16) - int(start, 16) for start, limit in bounds)


@pytest.mark.parametrize("placement", [[], ["--supervise"]], ids=["embedded", "supervised"])
def test_reservations_fit(launch, placement):
    """This counts the idle program's own few pages too, and what serving has left behind."""
    host = launch.run(build("idle.c"), flags=["--heap", "--locks", *placement])
    for kind in "profile", "wall", "allocs", "mutex":
        host.profile(kind, seconds=0.1)
    host.profile(seconds=11)  # the store is swept every ten
    pid = named(host, "idle")
    reserved = reserved_bytes(pid) - THREAD_BYTES - (0 if placement else OWN_THREADS_BYTES)
    print(f"{reserved / MIB:.1f} MiB")
    assert MIB < reserved <= 16 * MIB, machine.read(f"/proc/{pid}/maps")


@pytest.mark.parametrize("placement", [[], ["--supervise"]], ids=["embedded", "supervised"])
def test_threads_past_the_limit_are_counted_and_explained(launch, placement):
    release = launch.directory / "release"
    release.write_bytes(b"\0")
    host = launch.run(build(SOURCES["many_threads"], "-DIDLE=2000"), 0.5, release, flags=placement)
    wait_until(lambda: len(resources.threads(named(host, "many_threads"))) > 2002)
    profile = host.profile(seconds=1)
    assert profile.total("[unsampled]") > 0.5e9, profile.describe()
    assert any("only 1024 threads" in comment for comment in profile.comments), profile.comments
    machine.overwrite(release, "y")
    assert host.wait() == 0 and host.stdout.endswith("ok\n"), host.describe()


def test_runtime_that_has_not_been_run_here_gets_a_comment(launch):
    """The program passes for Perl."""
    host = launch.run(build("idle.c", "-Wl,--defsym=Perl_runops_standard=main", "-rdynamic"))
    profile = host.profile("wall", seconds=0.3)
    assert profile.share("main") > 0.9, profile.describe()
    (comment,) = [comment for comment in profile.comments if "does not read" in comment]
    assert re.match(r"process \d+ runs Perl, which pprofd does not read on 32-bit ARM", comment)
