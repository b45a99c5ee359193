"""Each unwind scenario shows its frames in order, before its rules are cached and after."""

import collections
import time

import pytest

from harness.scenarios import EXPECTED, build_scenarios, check_stack, is_at_bottom, outline

COLD = 'pprofd_samples_total{unwound="collector"}'
WARM = 'pprofd_samples_total{unwound="handler"}'
SAMPLES_MIN = 20

BUILDS = {
    "gcc": ("gcc", "-fomit-frame-pointer"),
    "clang_with_frame_pointers": ("clang", "-fno-omit-frame-pointer"),
}


def sample_scenario(host, name):
    """Runs a scenario from within a profile's window, and checks every sample of it."""
    before = host.metrics()
    request = host.begin(seconds=0.3)
    host.send(name)
    counts = collections.Counter()
    deadline = time.monotonic() + 30
    while True:
        profile = request.profile()
        for sample in profile.samples:
            if is_at_bottom(name, sample):
                counts[check_stack(name, outline(sample))] += sample.values["samples"]
        if all(counts[stack] >= SAMPLES_MIN for stack in EXPECTED[name]):
            break
        assert time.monotonic() < deadline, profile.describe()
        request = host.request("profile", seconds=0.3)
    after = host.metrics()
    stops = host.stdout.count("stopped")
    host.send("stop")
    host.wait_for_output(f"stopped {stops + 1}")
    return after[COLD] - before[COLD], after[WARM] - before[WARM]


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("toolchain", BUILDS)
def test_scenario(launch, toolchain, name):
    compiler, flag = BUILDS[toolchain]
    program = build_scenarios("unwind/main.c", flag, compiler=compiler)
    host = launch.run(program, flags=["--hz", 1000])
    cold, _ = sample_scenario(host, name)
    assert cold > 0, "the first run should have met an empty cache"
    cold, warm = sample_scenario(host, name)
    if name == "unloaded":  # which keeps making its rules stale
        assert "same address" in host.stdout
    elif name != "realigned":  # whose rule is an expression, which only the collector evaluates
        assert warm > cold, "the second run should have found its rules in the cache"
