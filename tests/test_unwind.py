"""Each unwind scenario shows its frames in order, before its rules are cached and after."""

import collections

import pytest

from harness import build, machine, wait_until
from harness.scenarios import (EXPECTED, build_scenarios, check_stack, is_at_bottom, is_cut_short,
                               outline)

pytestmark = pytest.mark.both_placements

COLD = 'pprofd_samples_total{unwound="collector"}'
WARM = 'pprofd_samples_total{unwound="handler"}'
SAMPLES_MIN = 20
# Of a large stack, that the shared rings hold for the collector before any is shortened.
WHOLE_COPIES_MIN = {64: 30, 32: 6}[machine.word_bits]

BUILDS = {
    "gcc": ("gcc", "-fomit-frame-pointer"),
    "clang_with_frame_pointers": ("clang", "-fno-omit-frame-pointer"),
}


def check_cut_short(name, cut_short, cold, is_first_run):
    """Only a collector that is kept from the CPU may miss anything: a library whose dlclose has
    given up waiting, or the far end of a large stack while a burst of those waits for its rules."""
    assert cut_short == 0 or name == "unloaded" or (
        name in ("large_frame", "deep", "too_deep") and is_first_run and cold > WHOLE_COPIES_MIN)


def sample_scenario(host, name, until=None):
    """Runs a scenario from within a profile's window, and checks every sample of it. The first run
    has no `until`. It goes on until a window has no stack that was cut short."""
    before = host.metrics()
    request = host.begin(seconds=0.3)
    host.send(name)
    counts, all_cut_short = collections.Counter(), 0
    is_late = machine.deadline(30)
    while True:
        profile, after = request.profile(), host.metrics()
        cold, warm = after[COLD] - before[COLD], after[WARM] - before[WARM]
        cut_short = 0
        for sample in profile.select(where=lambda sample: is_at_bottom(name, sample)):
            if is_cut_short(name, outline(sample)):
                cut_short += sample.values["samples"]
            else:
                counts[check_stack(name, outline(sample))] += sample.values["samples"]
        check_cut_short(name, cut_short, cold, is_first_run=until is None)
        all_cut_short += cut_short
        if (all(counts[stack] >= SAMPLES_MIN for stack in EXPECTED[name]) and cut_short == 0
                and (name != "unloaded" or all_cut_short * 100 <= counts.total())
                and (until is None or until(cold, warm))):
            break
        assert not is_late(), f"{cold} cold, {warm} warm\n{profile.describe()}"
        request = host.request("profile", seconds=0.3)
    stops = host.stdout.count("stopped")
    host.send("stop")
    host.wait_for_output(f"stopped {stops + 1}")
    return cold, warm


@pytest.mark.always_both(toolchain="gcc", name="unloaded")
@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("toolchain", BUILDS)
def test_scenario(launch, toolchain, name):
    compiler, flag = BUILDS[toolchain]
    program = build_scenarios("unwind/main.c", flag, compiler=compiler)
    host = launch.run(program, flags=["--hz", 1000])
    cold, _ = sample_scenario(host, name)
    assert cold > 0, "the first run should have met an empty cache"
    if name == "unloaded":  # which keeps making its rules stale
        sample_scenario(host, name, until=lambda cold, warm: "same address" in host.stdout)
    else:  # the rule of "realigned" is an expression, which only the collector evaluates
        sample_scenario(host, name, until=lambda cold, warm: warm > cold or name == "realigned")


@pytest.mark.always_both
def test_children_inherit_what_earlier_ones_needed(launch):
    """Each has about one sample, in functions that their parent never runs."""
    host = launch.run(build("short_children.c"), flags=["--hz", 250])

    def counts_after_more_children():
        host.order("children 30")
        host.profile(**{"from": "-1m"})
        metrics = host.metrics()
        return collections.Counter(warm=metrics[WARM], cold=metrics[COLD])

    def are_warm():
        before = counts_after_more_children()
        added = counts_after_more_children() - before
        return added["warm"] > 4 * added["cold"] + SAMPLES_MIN

    wait_until(are_warm, "children to start warm")
    samples = host.profile(**{"from": "-1m"}).select("compare_slowly")
    assert samples and all(sample.whole and sample.has("only_in_child") for sample in samples)
