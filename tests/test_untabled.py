"""Stacks through code that has no ordinary unwind table, or is not where its file put it."""

import platform
import shutil

import pytest

from harness import build, run, servers, wait_until, workloads
from harness.attach import attach
from harness.process import needs_perf_events

pytestmark = pytest.mark.both_placements
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is x86-64's")
ways = pytest.mark.parametrize("way", ["run", pytest.param("attach", marks=needs_perf_events)])
ways_with_attach_slow = pytest.mark.parametrize(
    "way", ["run", pytest.param("attach", marks=[needs_perf_events, pytest.mark.slow])])

COLD = 'pprofd_samples_total{unwound="collector"}'
WARM = 'pprofd_samples_total{unwound="handler"}'
SAMPLES_MIN = 10
FAILED = "[unwind failed: no unwind table]"


def start(launch, way, *command, ready=None):
    """Returns the program, and what serves its profiles."""
    if way == "run":
        host = launch.run(*command, flags=["--hz", 250])
        return host, host
    if launch.supervised:
        pytest.skip("attach is a placement of its own")
    host = launch.plain(*command)
    if ready:
        host.wait_for_output(ready)
    return host, attach(launch, host.pid, "--hz", 250)


def outline(sample):
    """From the program's first frame, or from the marker. Generated code has no names."""
    names = ["[anon]" if name.startswith("[anon]") else name for name in sample.stack]
    first = next((i for i, name in enumerate(names) if name in ("main", "sleeper")), 0)
    return tuple(names[first if sample.whole else 0:])


def expect_stacks(profiler, *stacks):
    """Every sample with one of these leaves has its stack. Waits for enough of each."""
    expected = {stack[-1]: stack for stack in stacks}
    counts = dict.fromkeys(expected, 0)

    def has_enough():
        profile = profiler.profile(seconds=0.2)
        for sample in profile.samples:
            stack = outline(sample)
            if stack[-1] in expected:
                assert stack == expected[stack[-1]], profile.describe(sample.stack[-1])
                counts[stack[-1]] += sample.values["samples"]
        return min(counts.values()) >= SAMPLES_MIN

    wait_until(has_enough, f"samples in each of {list(expected)}")


def share_of_warm_samples(host):
    before = host.metrics()
    host.profile(seconds=0.3)
    after = host.metrics()
    cold, warm = after[COLD] - before[COLD], after[WARM] - before[WARM]
    return warm / (cold + warm) if cold + warm >= SAMPLES_MIN else 0


def build_assembly():
    return build("untabled/assembly.c", "kernels.S")


def test_stack_through_a_librarys_init_is_whole(launch):
    library = build("unwind/library.c", "-shared", "-fPIC", "-DVARIANT=a")
    host = launch.run(build("in_init.c", "-rdynamic"), library)
    wait_until(lambda: host.profile(seconds=0.3).select("__gmon_start__"))
    profile = host.profile(seconds=0.5)
    assert profile.share("main", "__gmon_start__") > 0.9, profile.describe()


@x86_only
@ways
@pytest.mark.always_both(way="run")
def test_assembly_keeps_its_callers(launch, way):
    _, profiler = start(launch, way, build_assembly())
    leaves = ["plain", "saving", "over_stale_frames", "aligned", "computed_jump", "tail_calling",
              "with_fatal_path", "empty_table", "partial_table", "pushing_constants"]
    expect_stacks(profiler, *(("main", "call_indirectly", leaf) for leaf in leaves),
                  ("main", "call_indirectly", "aligned_by_register", "subroutine"),
                  ("main", "call_indirectly", "calling_back", "callback"))
    if way == "run":  # all but the two aligned frames are plain rules
        wait_until(lambda: share_of_warm_samples(profiler) > 0.7, "the rules to be cached")

    sleepers = wait_until(lambda: profiler.profile("threads").select("sleeping"))
    assert outline(sleepers[0])[:3] == ("sleeper", "call_indirectly", "sleeping")


@x86_only
@pytest.mark.always_both
def test_wrong_table_that_a_child_inherits_is_mended(launch):
    """Each child's handler follows it for several samples, before the first of them is read."""
    host, _ = start(launch, "run", build_assembly(), "children")
    wait_until(lambda: host.metrics()["pprofd_members_joined_total"] > 40, "enough children")
    expect_stacks(host, ("main", "call_indirectly", "partial_table"))


@x86_only
@pytest.mark.parametrize("stack", [("main", "call_indirectly", "endless"),
                                   ("main", "call_directly", "endless_unsized"),
                                   (FAILED, "split"), (FAILED, "hopeless")],
                         ids=lambda stack: stack[-1])
def test_function_that_never_returns_is_read_from_its_entry_or_not_at_all(launch, stack):
    _, profiler = start(launch, "run", build_assembly(), stack[-1])
    if stack[-1] == "endless_unsized":  # whose own name is not at issue
        profile = wait_until(lambda: (found := profiler.profile(seconds=0.2)).samples and found)
        assert {outline(sample)[:-1] for sample in profile.samples
                if "[unsampled]" not in sample.stack} == {stack[:-1]}
    else:
        expect_stacks(profiler, stack)


@x86_only
def test_nameless_function_that_never_returns_is_found_by_what_takes_its_address(launch):
    _, profiler = start(launch, "run", build_assembly(), "taking_from_afar")
    samples = wait_until(lambda: profiler.profile(seconds=0.2).select("callback"))
    assert {outline(sample)[:-2] for sample in samples} == {
        ("main", "call_indirectly", "taking_from_afar")}


@x86_only
def test_deep_recursion_in_long_functions_keeps_its_callers(launch):
    _, profiler = start(launch, "run", build_assembly(), "recursing")
    expect_stacks(profiler, ("main", "call_indirectly", *["recursing"] * 100, "endless"))


@x86_only
@ways
@pytest.mark.parametrize("arguments", [[], ["keep_rbp"]], ids=["rbp_is_data", "rbp_is_callers"])
def test_generated_code_with_no_frame_pointer_keeps_its_callers(launch, way, arguments):
    program = build("untabled/generated.c", "-fno-omit-frame-pointer")
    _, profiler = start(launch, way, program, *arguments)
    expect_stacks(profiler, ("main", "enter", "[anon]"), ("main", "enter", "[anon]", "callback"))


@x86_only
@pytest.mark.slow
def test_generated_code_that_was_replaced_gets_no_wrong_caller(launch):
    program = build("untabled/generated.c", "-fno-omit-frame-pointer")
    _, profiler = start(launch, "run", program, "replaced")
    wait_until(lambda: profiler.profile(seconds=0.2).select("enter", "callback"), "a first reading")
    profiles = servers.gather(profiler)
    assert {outline(sample)[:3] for profile in profiles for sample in profile.select("callback")
            if sample.whole} == {("main", "enter", "[anon]")}
    assert servers.whole_share(profiles) > 0.9


NO_EH_FRAME = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


def objcopy(*arguments):
    result = run("objcopy", *arguments, check=False)
    if result.returncode != 0 and "zstd" in str(arguments):
        pytest.skip("this objcopy lacks zstd")
    assert result.returncode == 0, result.stderr


def copy_of(launch, *flags, compiler=None):
    program = launch.directory / "tables"
    shutil.copy(build("untabled/tables.c", *flags, compiler=compiler), program)
    return program


@x86_only
def test_without_any_table_the_stack_says_that_it_is_incomplete(launch):
    _, profiler = start(launch, "run", copy_of(launch, *NO_EH_FRAME, "-g0"))
    expect_stacks(profiler, (FAILED, "endless", "leaf"))


@pytest.mark.parametrize("compiler, flag, compression", [
    ("gcc", "-gdwarf-5", "none"), ("clang", "-gdwarf-5", "zlib"), ("clang", "-gdwarf64", "zstd"),
    ("gcc", "-no-pie", "zlib-gnu")])
def test_debug_frame_in_the_file(launch, compiler, flag, compression):
    program = copy_of(launch, *NO_EH_FRAME, flag, compiler=compiler)
    objcopy(f"--compress-debug-sections={compression}", program)
    _, profiler = start(launch, "run", program)
    expect_stacks(profiler, ("main", "endless", "leaf"))
    wait_until(lambda: share_of_warm_samples(profiler) > 0.9, "the rules to be cached")


def split_debug_file(program):
    debug_file = program.with_suffix(".debug")
    objcopy("--only-keep-debug", "--compress-debug-sections=zlib", program, debug_file)
    objcopy("--strip-debug", f"--add-gnu-debuglink={debug_file}", program)
    return debug_file


@ways_with_attach_slow
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_debug_frame_in_a_debug_file(launch, way, build_id):
    program = copy_of(launch, *NO_EH_FRAME, f"-Wl,--build-id={build_id}")
    split_debug_file(program)
    _, profiler = start(launch, way, program)
    expect_stacks(profiler, ("main", "endless", "leaf"))


@x86_only
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_debug_frame_of_another_build_is_ignored(launch, build_id):
    flags = [*NO_EH_FRAME, f"-Wl,--build-id={build_id}"]
    program = copy_of(launch, *flags)
    other_build = build("untabled/tables.c", *flags, "-g3")
    objcopy("--only-keep-debug", other_build, split_debug_file(program))
    _, profiler = start(launch, "run", program)
    expect_stacks(profiler, (FAILED, "endless", "leaf"))


@ways_with_attach_slow
def test_sframe(launch, way):
    if "--gsframe" not in run("as", "--help").stdout:
        pytest.skip("this assembler lacks SFrame")
    program = copy_of(launch, "-Wa,--gsframe", "-Wl,--no-eh-frame-hdr")
    objcopy("--rename-section=.eh_frame=.unused", program)
    _, profiler = start(launch, way, program)
    expect_stacks(profiler, ("main", "endless", "leaf"))


@pytest.mark.parametrize("way, moment", [
    ("run", "after"), pytest.param("attach", "before", marks=needs_perf_events),
    pytest.param("attach", "after", marks=needs_perf_events)])
@pytest.mark.parametrize("memory, extent, flag", [
    ("anonymous", "whole", "-pie"), ("anonymous", "part", "-no-pie"), ("file", "part", "-pie"),
    ("file", "whole", "-Wl,-z,noseparate-code")])
def test_moved_text_keeps_its_names_and_stacks(launch, way, moment, memory, extent, flag):
    command = [build("untabled/moved_text.c", flag), memory, extent]
    if moment == "before":  # the profiler comes
        command = ["sh", "-c", 'exec "$@" <<END\n\nEND', "sh", *command]
    host, profiler = start(launch, way, *command, ready="moved" if moment == "before" else None)
    if moment == "after":
        host.send("")
        host.wait_for_output("moved")
    expect_stacks(profiler, ("main", "outer", "middle", "leaf"))


def fiber_stacks(launch, way, start_way):
    _, profiler = start(launch, way, build("untabled/fibers.cc", "-lboost_context"), start_way)
    return wait_until(lambda: profiler.profile(seconds=0.2).select("fiber_body", "fiber_leaf"))


@ways_with_attach_slow
@pytest.mark.parametrize("start_way", [
    "makecontext", "makecontext_within", "boost",
    *(pytest.param(name, marks=x86_only) for name in ("call", "exit_function", "null"))])
def test_fibers_root_is_a_root(launch, way, start_way):
    for sample in fiber_stacks(launch, way, start_way):
        assert sample.whole and "main" not in sample.stack, sample.stack
        assert start_way != "exit_function" or sample.stack[0] == "fiber_exit"


@x86_only
def test_fiber_whose_walk_fails_says_so(launch):
    assert {sample.stack[0] for sample in fiber_stacks(launch, "run", "garbage")} == {
        "[unwind failed: unknown code]"}


def has_failed(sample):
    return sample.stack[0].startswith("[unwind failed")


def check_real_program(profiler, module, way="run"):
    """The kernel copies only 64 KiB of a stack for `attach`, so there some may be truncated."""
    profiles = servers.gather(profiler)
    if way == "run":
        servers.assert_whole(profiles)
    failed = sum(profile.total(where=has_failed) for profile in profiles)
    assert failed <= 0.01 * sum(profile.total() for profile in profiles), "\n".join(
        profile.describe(where=has_failed) for profile in profiles)
    assert any(module in frame.mapping.filename for profile in profiles
               for sample in profile.samples for frame in sample.frames if frame.mapping)
    return profiles


@ways_with_attach_slow
def test_gmp(launch, way):
    _, profiler = start(launch, way, *workloads.gmp())
    for profile in check_real_program(profiler, "libgmp", way):
        for sample in profile.select(where=lambda sample: sample.whole):
            assert "main" not in sample.stack or outline(sample)[:2] in [("main", "calculate"),
                                                                         ("main",)]


@pytest.mark.slow
@ways
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_ffmpeg(launch, way, codec):
    check_real_program(start(launch, way, *workloads.ffmpeg(codec))[1], "libavcodec", way)


@pytest.mark.slow
def test_postgresql_with_jit(launch):
    server = servers.postgresql(launch)
    launch.plain(*workloads.postgresql_jit(server.port))
    check_real_program(server.host, "[anon]")
