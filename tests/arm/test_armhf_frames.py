"""Stacks on 32-bit ARM, where samples land on any instruction and few functions have a table."""

import collections
import shutil

import pytest

from harness import LOCAL, build, free_port, run
from harness.attach import attach
from harness.scenarios import STUB, SYSTEM, outline
from test_wall import own_frames, start

FAST = ["--hz", 1000]
WHOLE_SHARE_MIN = 0.98
NO_TABLES = ["-fno-unwind-tables", "-fno-asynchronous-unwind-tables", "-g0"]
BUILDS = {
    "gcc_thumb": ["gcc", "-mthumb", "-funwind-tables"],
    "gcc_thumb_no_tables": ["gcc", "-mthumb", *NO_TABLES],
    "gcc_arm_no_tables": ["gcc", "-marm", *NO_TABLES],
    "gcc_unoptimized": ["gcc", "-O0", *NO_TABLES],
    "gcc_cortex_a15": ["gcc", "-marm", "-mcpu=cortex-a15", *NO_TABLES],
    "gcc_apcs": ["gcc", "-marm", "-mapcs-frame", "-fno-omit-frame-pointer", *NO_TABLES],
    "clang_thumb": ["clang", "-mthumb", *NO_TABLES],
    "clang_arm": ["clang", "-marm", "-fuse-ld=lld", *NO_TABLES],
}
# What each function under `shapes` calls.
CALLS = {
    "shapes": {"leaf_with_locals", "variadic", "around_alloca", "large_frame", "with_doubles",
               "with_switch", "with_computed_goto", "in_thumb"},
    "around_alloca": {"sometimes_alloca", "shrink_wrapped"},
    "with_switch": {"leaf", "leaf_with_locals"},
    "in_thumb": {"in_arm"},
    **dict.fromkeys(["variadic", "sometimes_alloca", "shrink_wrapped", "large_frame", "in_arm",
                     "with_doubles", "with_computed_goto"], {"leaf"}),
}


def build_frames(name="gcc_thumb", *more):
    compiler, *flags = BUILDS[name]
    return build("arm/frames.c", "-fno-optimize-sibling-calls", "-lm", *flags, *more,
                 compiler=compiler)


def root_of(command):
    return ("_start", SYSTEM, "main", f"run_{command}", "repeat", command)


def stacks_from(stack):
    yield stack
    for callee in CALLS.get(stack[-1], ()):
        yield from stacks_from((*stack, callee))


def own_outline(sample):
    """Without optimization, the loop that reads commands is a frame too."""
    return tuple(name.split(".")[0] if name != STUB else name
                 for name in outline(sample) if name != "obey")


def count_stacks(host, command, milliseconds, profiler=None):
    request = (profiler or host).begin(seconds=300)
    host.order(f"{command} {milliseconds}")
    host.popen.stdin.close()  # the window ends with the program
    profile, counts = request.profile(), collections.Counter()
    for sample in profile.samples:
        counts[own_outline(sample)] += sample.values["samples"]
    return profile, counts


def check_shapes(profile, counts):
    """Each stack in those functions is one that they can have, and most of those are seen."""
    expected = set(stacks_from(root_of("shapes")))
    functions = {stack[-1] for stack in expected}
    seen = {stack for stack in counts if stack[-1] in functions}
    assert seen - expected == set(), profile.describe()
    assert len(seen) >= len(expected) * 2 // 3, profile.describe()


@pytest.mark.parametrize("name", BUILDS)
def test_any_instruction_of_a_function(launch, name):
    host = launch.run(build_frames(name), flags=FAST)
    profile, counts = count_stacks(host, "shapes", 2000)
    if name == "gcc_apcs":  # for two instructions of this prologue, only ip leads to the caller
        del counts["[unwind failed: no unwind table]", "around_alloca"]
    check_shapes(profile, counts)


@pytest.mark.parametrize("name", ["gcc_thumb_no_tables", "gcc_arm_no_tables"])
def test_perf_events_give_no_thumb_bit(launch, name):
    host = launch.plain(build_frames(name))
    check_shapes(*count_stacks(host, "shapes", 2000, attach(launch, host.pid, *FAST)))


def test_samples_become_warm(launch):
    host = launch.run(build_frames("gcc_thumb_no_tables"), flags=FAST)
    counts = []
    for _ in range(2):
        request = host.begin(seconds=1)
        host.order("library 1000")
        request.profile()
        counts.append([host.metrics()[f'pprofd_samples_total{{unwound="{where}"}}']
                       for where in ("collector", "handler")])
    cold, warm = (after - before for before, after in zip(*counts))
    assert warm > 9 * cold, counts


@pytest.mark.parametrize("name", ["gcc_thumb", "gcc_thumb_no_tables"])
def test_through_the_c_library(launch, name):
    profile, counts = count_stacks(launch.run(build_frames(name), flags=FAST), "library", 2000)
    print(f"whole: {profile.whole_share():.2%}")
    assert profile.whole_share() >= WHOLE_SHARE_MIN, profile.describe()
    assert profile.share("library", "compare") > 0 and profile.share("library") > 0.9
    root = root_of("library")
    assert all(stack[:len(root)] == root for stack in counts if "library" in stack)


def test_through_the_cxx_library(launch):
    profile = launch.run(build("arm/library.cc"), flags=FAST).profile(seconds=2)
    print(f"whole: {profile.whole_share():.2%}")
    assert profile.whole_share() >= WHOLE_SHARE_MIN, profile.describe()
    assert profile.share("main", "__cxa_throw") > 0.01, profile.describe()
    assert profile.share("_start", "main") >= WHOLE_SHARE_MIN, profile.describe()


def test_stock_redis(launch):
    port = free_port()
    server = launch.run("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                        flags=FAST)
    server.wait_for_output("Ready to accept")
    launch.plain("redis-benchmark", "-p", port, "-q", "-l", "-P", 32, "-r", 1000000, "zadd", "set",
                 "__rand_int__", "__rand_int__")
    profile = server.profile(seconds=4)
    print(f"whole: {profile.whole_share():.2%}")
    assert profile.whole_share() >= WHOLE_SHARE_MIN, profile.describe()
    assert profile.share("main", "aeMain", "processCommand") > 0.1, profile.describe()


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_lazy_binding(launch, linker):
    name = "gcc_thumb" if linker == "bfd" else "clang_thumb"
    program = build_frames(name, "-Wl,-z,lazy", f"-fuse-ld={linker}")
    host = launch.run(program, flags=FAST, env={"LD_BIND_NOT": 1})
    profile, counts = count_stacks(host, "binder", 2000)
    root = root_of("binder")
    assert profile.whole_share() == 1, profile.describe()
    stacks = {stack for stack in counts if "binder" in stack}
    assert {(*root, SYSTEM)} <= stacks <= {root, (*root, STUB), (*root, SYSTEM)}


def test_both_signal_frames_on_both_stacks(launch):
    profile, counts = count_stacks(launch.run(build_frames(), flags=FAST), "signals", 400)
    assert {stack for stack in counts if stack[-1] == "busy"} == {
        (*root_of("signals"), SYSTEM, "handler", "busy")}, profile.describe()


def test_root_of_a_context(launch):
    profile, counts = count_stacks(launch.run(build_frames(), flags=FAST), "contexts", 400)
    assert {stack for stack in counts if stack[-1] == "busy"} == {(SYSTEM, "in_context", "busy")}


def split_debug_file(program, directory):
    """Returns a copy without debug sections, which links to a file that has them."""
    copy, debug_file = directory / "split", directory / "split.debug"
    shutil.copy(program, copy)
    objcopy = ["arm-linux-gnueabihf-objcopy"]
    run(*objcopy, "--only-keep-debug", "--compress-debug-sections", copy, debug_file, on=LOCAL)
    run(*objcopy, "--strip-debug", f"--add-gnu-debuglink={debug_file}", copy, on=LOCAL)
    return copy


@pytest.mark.parametrize("table", [".eh_frame", ".debug_frame", "debug file", "none"])
def test_code_that_only_a_table_describes(launch, workdir, table):
    program = build("arm/described.S", f"-DSECTION={table if table[0] == '.' else '.debug_frame'}",
                    *["-Wl,--strip-debug"] * (table == "none"))
    if table == "debug file":
        program = split_debug_file(program, workdir)
    profile = launch.run(program, flags=FAST).profile(seconds=0.5)
    stack = outline(max(profile.samples, key=lambda sample: sample.values["samples"]))
    assert stack[:-1] == (("[unwind failed: no unwind table]",) if table == "none"
                          else ("_start", SYSTEM, "main")), profile.describe()


@pytest.mark.parametrize("mode", ["-mthumb", "-marm"])
def test_sleeping_in_a_leaf_function(launch, mode):
    host = launch.run(build("aarch64/leaf_waiters.c", "-fno-optimize-sibling-calls", mode,
                            "-D_FILE_OFFSET_BITS=64", "-D_TIME_BITS=64"))
    start(host, ["wrapped", "direct", "indirect"])
    profile = host.profile("wall", seconds=1)
    (wrapped,) = profile.select("syscall", thread="wrapped")
    assert wrapped.whole and own_frames(wrapped) == ["call_syscall"]
    (direct,) = profile.select("leaf", thread="direct")
    assert direct.whole and own_frames(direct) == ["call_directly", "wait_in_leaf", "leaf"]
    (indirect,) = profile.select("leaf", thread="indirect")
    assert own_frames(indirect) == ["call_indirectly", "wait_in_leaf"] * indirect.whole + ["leaf"]
