"""Frames that only AArch64 has: signed, sized by the vector length, or with the link register."""

import collections

import pytest

from harness import build
from harness.scenarios import STUB, SYSTEM, build_scenarios, outline
from test_unwind import sample_scenario
from test_wall import own_frames, start

SAMPLES_MIN = 20
FAST = ["--hz", 1000]


def build_frames(*flags):
    untabled = build("aarch64/untabled.c", "-c", "-g0", "-fno-asynchronous-unwind-tables",
                     "-fno-unwind-tables", name="untabled.o")
    return build("aarch64/frames.c", untabled, "-fno-optimize-sibling-calls", *flags)


def check_stacks(host, command, *expected):
    """Every sample in `command` or below has one of the expected stacks, and each is seen."""
    root = ("_start", SYSTEM, "main", f"run_{command}", "repeat", command)
    below = {command} | {name for stack in expected for name in stack}
    counts = collections.Counter()
    for _ in range(100):
        request = host.begin(seconds=0.5)
        host.order(f"{command} 300")
        for sample in request.profile().samples:
            if outline(sample)[-1] in below:
                counts[outline(sample)] += sample.values["samples"]
        assert set(counts) <= {root, *(root + stack for stack in expected)}
        if all(counts[root + stack] >= SAMPLES_MIN for stack in expected):
            return
    pytest.fail(f"too few samples: {counts}")


@pytest.mark.parametrize("name", ["plain", "library", "signal_handler", "signal_at_entry"])
def test_leaves_signed_with_the_other_key(launch, name):
    program = build_scenarios("unwind/main.c", "-mbranch-protection=pac-ret+leaf+b-key",
                              compiler="clang")
    host = launch.run(program, flags=FAST)
    sample_scenario(host, name)
    sample_scenario(host, name, until=lambda cold, warm: warm > cold)


def test_frames_without_tables(launch):
    host = launch.run(build_frames(), flags=FAST)
    assert host.order("signs")
    check_stacks(host, "into_untabled_leaves", ("untabled_leaf",), ("untabled_leaf_with_locals",))
    request = host.begin(seconds=1)
    host.order("through_untabled 300")
    stacks = {outline(sample) for sample in request.profile().select("leaf")}
    assert stacks == {("_start", SYSTEM, "main", "run_through_untabled", "repeat",
                       "through_untabled", "untabled_outer", "untabled_inner", "leaf")}


def test_every_instruction_of_a_prologue_without_a_table(launch):
    host = launch.run(build_frames(), flags=FAST)
    check_stacks(host, "into_prologues", ("untabled_brief",),
                 ("untabled_brief", "untabled_nothing"))


def test_lazy_binding(launch):
    host = launch.run(build_frames("-Wl,-z,lazy"), flags=FAST, env={"LD_BIND_NOT": 1})
    root = ("_start", SYSTEM, "main", "run_through_the_binder", "repeat", "through_the_binder")
    request = host.begin(seconds=300)
    host.order("through_the_binder 1000")
    host.popen.stdin.close()  # the window ends with the program
    profile = request.profile()
    assert profile.whole_share() == 1, profile.describe()
    stacks = {outline(sample) for sample in profile.select("through_the_binder")}
    assert {(*root, SYSTEM)} <= stacks <= {root, (*root, STUB), (*root, SYSTEM)}


def test_frame_sized_by_the_vector_length(launch):
    host = launch.run(build_frames("-march=armv8.2-a+sve"), flags=FAST)
    check_stacks(host, "with_vectors", ("leaf",))


@pytest.mark.parametrize("build_with", ["gcc -mbranch-protection=none", "gcc -fomit-frame-pointer",
                                        "clang"])
def test_sleeping_in_a_leaf_function(launch, build_with):
    compiler, *flags = build_with.split()
    host = launch.run(build("aarch64/leaf_waiters.c", "-fno-optimize-sibling-calls", *flags,
                            compiler=compiler))
    start(host, ["wrapped", "direct", "indirect"])
    profile = host.profile("wall", seconds=1)
    (wrapped,) = profile.select("syscall", thread="wrapped")
    assert wrapped.whole and own_frames(wrapped) == ["call_syscall"]
    (direct,) = profile.select("leaf", thread="direct")
    assert direct.whole and own_frames(direct) == ["call_directly", "wait_in_leaf", "leaf"]
    # Nothing names a caller that was itself called through a pointer, and the stack says so.
    (indirect,) = profile.select("leaf", thread="indirect")
    assert not indirect.whole and own_frames(indirect) == ["leaf"]
