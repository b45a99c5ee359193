"""pprofd-gather, built with the sanitizers, with programs that keep it busy."""

import functools
import shlex
import shutil

import pytest

from harness import PREFIX
from harness.hosts import install
from harness.rogue import MISDEEDS, check_misdeed
from harness.sanitized import _fixed_layout, make

# LeakSanitizer cannot stop the threads of a process that has left root.
OPTIONS = ["ASAN_OPTIONS=detect_leaks=0", "UBSAN_OPTIONS=print_stacktrace=1",
           "TSAN_OPTIONS=halt_on_error=1:report_thread_leaks=0"]


@pytest.fixture(scope="module")
def installed(launch_shared):
    """Gives a command that runs pprofd from an installation with one sanitizer's gatherer."""
    @functools.cache
    def assemble(sanitizer):
        prefix = shutil.copytree(PREFIX, launch_shared.directory / sanitizer, symlinks=True)
        shutil.copy(make(f"sanitized/{sanitizer}/pprofd-gather"), prefix / "lib/pprofd")
        words = [*_fixed_layout(), "env", *OPTIONS, f"{prefix}/bin/pprofd"]
        command = prefix / "pprofd"
        command.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        command.chmod(0o755)
        return command
    return assemble


def assert_no_report(host):
    assert "Sanitizer" not in host.stderr and "has ended" not in host.stderr, host.stderr


@pytest.mark.parametrize("name", ["atfork_threads", *(
    pytest.param(name, marks=pytest.mark.slow) for name in ["fork_storm", "exec_busy",
                                                            "thread_churn", "dlopen_churn"])])
@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
def test_overlapping_requests(launch, installed, sanitizer, name):
    release = launch.directory / "release"
    release.write_bytes(b"\0")
    host = launch.run(install(name, launch.directory), 1, release, pprofd=installed(sanitizer),
                      flags=["--supervise", "--heap", "--locks"])
    host.wait_for(lambda: host.metrics().total("pprofd_samples_total"), "the program to start")
    windows = [host.begin(seconds=2), host.begin(seconds=1, hz=1000), host.begin("wall", seconds=1)]
    for route in ["threads", "heap", "mutex", "threadcreate"] * 2:
        host.profile(route)
        host.metrics()
    assert all(window.profile().samples for window in windows)
    host.wait_for(lambda: host.profile(**{"from": "-1m"}).select(f"{name}_work"), "its work")
    with release.open("r+b") as file:
        file.write(b"\1")
    assert host.wait() == 0 and host.stdout.endswith("ok\n")
    assert_no_report(host)


@pytest.mark.slow
@pytest.mark.parametrize("misdeed", MISDEEDS)
@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
def test_rogue_child(launch, installed, sanitizer, misdeed):
    assert_no_report(check_misdeed(launch, misdeed, pprofd=installed(sanitizer)))
