"""What the tests of script interpreters share. Each has a workload that takes the name of a
scenario and, if it is to end, a number of seconds."""

import collections
import contextlib
import http.client
import os
import signal

import pytest

from .attach import attach
from .process import run, wait_until
from .programs import build
from .runtimes import find_program, find_version, history

STRESS_SECONDS = float(os.environ.get("PPROFD_STRESS_SECONDS", 10))


def versions(*fetched):
    """For a fixture's `params`: the system's, and for the slow tests those that were fetched."""
    return ["system", *(pytest.param(version, marks=pytest.mark.slow) for version in fetched)]


def find_interpreter(name, version):
    return find_program(name) if version == "system" else find_version(name + version, name)


def named_lines(path):
    return {text.split("  # ")[1]: number
            for number, text in enumerate(path.read_text().splitlines(), 1) if "  # " in text}


def line_of(sample, name):
    return next(frame.line for frame in sample.frames if frame.name == name)


def is_complete(sample):
    return sample.whole and not any(name.startswith(("[missing", "[unknown"))
                                    for name in sample.stack)


def complete_share(profile, *names):
    """The part of the sampled time whose stacks lack nothing, and have these functions."""
    return (profile.total(*names, where=is_complete)
            / (profile.total() - profile.total("[unsampled]")))


def assert_in_order(profile, *names, share=0.9):
    assert complete_share(profile, *names) >= share, profile.describe()


def check_layout(source, *flags, at_least):
    *differences, count = run(build(source, *flags, "-w")).stdout.splitlines()
    assert not differences
    assert int(count) >= at_least


def profile_to_the_end(host):
    """Yields the samples of a program that ends by itself, but for the last moments."""
    while host.popen.poll() is None:
        with contextlib.suppress(ConnectionError, http.client.HTTPException):  # as it ends
            yield from host.profile(seconds=1).select(
                where=lambda sample: not sample.has("[unsampled]"))
    assert host.wait() == 0, host.describe()


def own_lines(errors):
    return [line for line in errors.splitlines() if not line.startswith("pprofd: ")]


def check_stress(launch, command, hottest):
    """At the highest rate the output is the same, and the stacks are complete."""
    expected = run(*command, 0)
    host = launch.run(*command, STRESS_SECONDS, flags=["--hz", 5000])
    weights = collections.Counter()
    for sample in profile_to_the_end(host):
        weights["all"] += sample.value
        weights["hottest"] += sample.value * any(hottest in name for name in sample.stack)
        weights["complete" if is_complete(sample) else
                " ".join(name for name in sample.stack if name.startswith("["))] += sample.value
    print({kind: round(weight / weights["all"], 4) for kind, weight in weights.most_common(8)})
    assert (host.stdout, own_lines(host.stderr)) == (expected.stdout, own_lines(expected.stderr))
    assert weights["complete"] >= 0.95 * weights["all"]
    assert weights["hottest"] >= 0.5 * weights["all"]


def check_ended_threads(launch, command, runtime, native_function):
    """For each line, the command starts a thread that works in that function, and then ends."""
    host = launch.plain(*command)
    host.wait_for_output("ready")
    profiler = attach(launch, host.pid)

    def late_samples():
        rounds = host.stdout.count("ended")
        for pid in (stopped := profiler.all_pids()):
            os.kill(pid, signal.SIGSTOP)
        host.send("")
        host.wait_for(lambda: host.stdout.count("ended") > rounds, "the thread's end")
        for pid in stopped:
            os.kill(pid, signal.SIGCONT)
        return history(profiler).select(native_function,
                                        where=lambda sample: not sample.has("__libc_start_main"))

    for sample in wait_until(late_samples, "samples of the thread"):
        assert sample.has(f"[missing {runtime} frames]") or any(
            frame.filename == str(command[-1]) for frame in sample.frames), sample.stack
