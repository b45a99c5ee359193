"""Whole stacks in CPU profiles on AArch64, with each page size and on a real kernel."""

import collections

import pytest

from emulators import CLANG_FLAGS, GCC, SIGNED, SYSROOT, User
from harness import BUILD, PREFIX, ROOT, build
from harness.scenarios import EXPECTED, STUB, SYSTEM, build_scenarios, outline
from test_unwind import sample_scenario

SAMPLES_MIN = 20
NEEDS_A_KERNEL = {"vdso": "vDSO", "signal_on_altstack": "process_vm_readv"}

BUILDS = {
    "gcc": (GCC,),
    "gcc_signed_without_frame_pointers": (GCC, SIGNED, "-fomit-frame-pointer"),
    "clang_signed_with_key_b": ("clang", *CLANG_FLAGS, "-mbranch-protection=pac-ret+leaf+b-key"),
}
USERS = {
    "user_4k": (4 << 10,),
    "user_16k_unsigned": (16 << 10, "cortex-a72"),
    "user_64k": (64 << 10,),
}


@pytest.fixture(params=[*USERS, "machine"])
def emulator(request):
    if request.param == "machine":
        return request.getfixturevalue("machine")
    return User(*USERS[request.param])


def build_frames(*flags):
    untabled = build("aarch64/untabled.c", "-c", SIGNED, "-g0", "-fno-asynchronous-unwind-tables",
                     "-fno-unwind-tables", compiler=GCC, name="untabled.o")
    return build("aarch64/frames.c", untabled, SIGNED, "-fno-optimize-sibling-calls", *flags,
                 compiler=GCC)


def test_rules_agree_with_libdw():
    archives = [BUILD / f".libs/lib{name}.a"
                for name in ("tables", "unwinder", "walker", "channel", "base")]
    program = build(ROOT / "tests/unit/rules.c", *archives, f"--sysroot={SYSROOT}", "-ldw", "-lelf",
                    "-lcmocka", "-lunwind-generic", "-lunwind", compiler=GCC)
    # Debian 12's libraries do not sign their return addresses, but this build does.
    output = User(4096).plain(program, PREFIX / "lib/pprofd/web.so").stdout
    assert output.count(" irregular\n") == 4, output


def test_emulates_what_it_claims(launch, emulator):
    host = emulator.profiled(launch, build_frames())
    assert host.order("page_bytes") == emulator.page_bytes
    assert host.order("signs") == emulator.signs


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("emulator, toolchain", [
    *(("user_4k", toolchain) for toolchain in BUILDS),
    ("user_16k_unsigned", "gcc_signed_without_frame_pointers"),
    ("user_64k", "gcc"),
    ("machine", "gcc_signed_without_frame_pointers"),
], indirect=["emulator"])
def test_scenario(launch, emulator, toolchain, name):
    if name in NEEDS_A_KERNEL and isinstance(emulator, User):
        pytest.skip(f"qemu-user has no {NEEDS_A_KERNEL[name]}; the emulated machine runs this")
    compiler, *flags = BUILDS[toolchain]
    host = emulator.profiled(launch, build_scenarios("unwind/main.c", *flags, compiler=compiler))
    cold, _ = sample_scenario(host, name)
    assert cold > 0, "the first run should have met an empty cache"
    cold, warm = sample_scenario(host, name)
    assert name == "unloaded" or warm > cold, "the second run should have found its rules"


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


def test_frames_without_tables(launch, emulator):
    host = emulator.profiled(launch, build_frames())
    check_stacks(host, "into_untabled_leaves", ("untabled_leaf",), ("untabled_leaf_with_locals",))
    request = host.begin(seconds=1)
    host.order("through_untabled 300")
    stacks = {outline(sample) for sample in request.profile().select("leaf")}
    assert stacks == {("_start", SYSTEM, "main", "run_through_untabled", "repeat",
                       "through_untabled", "untabled_outer", "untabled_inner", "leaf")}


def test_every_instruction_of_a_prologue_without_a_table(launch):
    host = User(4096).profiled(launch, build_frames(), single_step=True)
    check_stacks(host, "into_prologues", ("untabled_brief",),
                 ("untabled_brief", "untabled_nothing"))


def test_lazy_binding(launch):
    host = User(4096).profiled(launch, build_frames("-Wl,-z,lazy"), single_step=True,
                               variables=["LD_BIND_NOT=1"])
    root = ("_start", SYSTEM, "main", "run_through_the_binder", "repeat", "through_the_binder")
    request = host.begin(seconds=3)
    host.order("through_the_binder 1500")
    profile = request.profile()
    assert profile.whole_share() == 1, profile.describe()
    stacks = {outline(sample) for sample in profile.select("through_the_binder")}
    assert {(*root, SYSTEM)} <= stacks <= {root, (*root, STUB), (*root, SYSTEM)}


def test_frame_sized_by_the_vector_length(launch, emulator):
    if not emulator.signs:
        pytest.skip("this processor has no SVE")
    host = emulator.profiled(launch, build_frames("-march=armv8.2-a+sve"))
    check_stacks(host, "with_vectors", ("leaf",))
