"""The wrappers and the lifecycle, built with the sanitizers, inside awkward hosts."""

import functools
import platform
import shlex
import shutil

import pytest

from harness import PREFIX, ROOT, build, free_port, run
from harness.hosts import ALONE, SOURCES, check_host, install
from harness.sanitized import _fixed_layout, make

LIBRARIES = {"libpprofd.so.0": "lib", "libpprofd-heap.so": "lib", "libpprofd-locks.so": "lib",
             "agent.so": "lib/pprofd"}
# The profiler's threads do not have standard error, so reports go to files.
COMMON = "log_path=report:handle_segv=0:use_sigaltstack=0"
OPTIONS = [f"ASAN_OPTIONS={COMMON}:detect_leaks=0", f"UBSAN_OPTIONS={COMMON}:print_stacktrace=1",
           f"TSAN_OPTIONS={COMMON}:halt_on_error=1:die_after_fork=0:report_thread_leaks=0"]
# The runtime does not support swapcontext, and makes system calls that a strict filter forbids.
ASAN_HOSTS = sorted(set(SOURCES) - {"coroutines", "seccomp_thread"} - ALONE)
# The others need exact signals, few mappings or a single thread, which this runtime denies them.
TSAN_HOSTS = ["atfork_threads", "daemonize", "dlopen_churn", "drop_privileges", "exec_busy",
              "exit_busy", "fork_storm", "reset_signals"]
QUICK = {"atfork_threads", "daemonize", "exec_busy", "reset_signals"}
# An instrumented handler may not interrupt ThreadSanitizer's runtime. The unit tests run ours.
NO_SAMPLING = ["--history", "0", "--hz", "1"]


def marked(names):
    return [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in names]


def runtime(sanitizer):
    name = f"libclang_rt.{sanitizer}-{platform.machine()}.so"
    starter = build("wrappers/start_sanitizer.c", "-shared", "-fPIC", "-nostartfiles",
                    "-Wl,-z,initfirst", f"-DINIT=__{sanitizer}_init")
    return f"{run('clang', f'-print-file-name={name}').stdout.strip()}:{starter}"


@pytest.fixture(scope="module")
def installed(launch_shared):
    """Gives a command that runs pprofd from an installation with one sanitizer's libraries."""
    @functools.cache
    def assemble(sanitizer):
        built = make(f"sanitized/{sanitizer}/hosted").parent
        prefix = shutil.copytree(PREFIX, launch_shared.directory / sanitizer, symlinks=True)
        for name, directory in LIBRARIES.items():
            shutil.copy(built / name, prefix / directory)
        suppressions = shutil.copy(ROOT / "tests/programs/wrappers/descriptors.supp", prefix)
        words = [*_fixed_layout(), "env", *OPTIONS[:-1],
                 f"{OPTIONS[-1]}:suppressions={suppressions}", f"LD_PRELOAD={runtime(sanitizer)}",
                 f"{prefix}/bin/pprofd"]
        command = prefix / "pprofd"
        command.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        command.chmod(0o755)
        return command
    return assemble


@pytest.fixture(autouse=True)
def no_reports(launch):
    yield
    reports = [path.read_text() for path in launch.directory.glob("report.*")]
    assert not reports, "\n".join(reports)


@pytest.mark.parametrize("name", marked(ASAN_HOSTS))
def test_host_under_asan(launch, installed, name):
    check_host(launch, name, pprofd=installed("asan"))


@pytest.mark.parametrize("name", marked(TSAN_HOSTS))
def test_host_under_tsan(launch, installed, name):
    release = launch.directory / "release"
    release.write_bytes(b"\0")
    host = launch.run(install(name, launch.directory), 1, release, flags=NO_SAMPLING,
                      pprofd=installed("tsan"))
    for _ in range(10):
        host.profile("threadcreate")
        host.metrics()
    with release.open("r+b") as file:
        file.write(b"\1")
    assert host.wait() == 0 and host.stdout.endswith("ok\n")


@pytest.mark.parametrize("name", ["malloc_storm", "thread_churn"])
def test_heap_and_locks(launch, installed, name):
    check_host(launch, name, flags=["--heap", "--locks"], routes=["heap", "mutex"],
               pprofd=installed("asan"))


@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
def test_stopping_and_starting(launch, installed, sanitizer):
    """A filter for all threads stops the profiler, which starts again when that is refused."""
    host = launch.run(build("wrappers/filters.c"), flags=NO_SAMPLING, pprofd=installed(sanitizer))
    for _ in range(3):
        request = host.begin(seconds=60)
        host.order("child_work")
        host.order("bad_filter 1")
        assert "the profiler was stopped" in " ".join(request.profile().comments)
    host.send("")
    assert host.wait() == 0


@pytest.mark.parametrize("way", ["execvp", "fexecve_path", "posix_spawn", "system"])
def test_rewriting_a_childs_environment(launch, installed, way):
    child = build("wrappers/child.c", "-static")
    result = run(installed("asan"), "run", "--listen", free_port(), "--heap",
                 build("wrappers/starter.c"), way, child, cwd=launch.directory,
                 env={"PATH": f"/usr/bin::{child.parent}"})
    assert result.stdout == "ran\n"
