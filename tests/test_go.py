"""Go programs: names and frames from Go's own table, across its stacks, by every way in."""

import collections
import math
import platform
import shutil
from pathlib import Path

import pytest

from harness import PPROFD, Profile, build, go_pprof, run, wait_until
from harness.attach import attach
from harness.go import build_go, find_go
from harness.process import needs_perf_events
from harness.runtimes import PROGRAMS, history
from harness.stress import (HIGHEST_RATE, STRESS_SECONDS, STRESS_TIMEOUT, profile_order,
                            repeated_runs)

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="Go's rules are x86-64's")
slow = pytest.mark.slow
versions = pytest.mark.parametrize("version", ["debian", pytest.param("go1.26", marks=slow)])

STRIPPED = "-ldflags=-s -w -extldflags=-rdynamic"  # so that C keeps its names
HZ = ["--hz", 500]
WORK_MS = 200
OTHER_STACK = "[unwind failed: caller on another stack]"

ROOT = ("runtime.goexit", "main.main.func1", "main.repeat")
COMPUTE = ("main.compute", "main.outer", "main.inner", "main.leaf")
INTO_C = ("runtime.cgocall", "runtime.asmcgocall")
INTO_GO = ("crosscall2", "runtime.cgocallback")
# For each kind of work: a function that it reaches, and the functions above that, in order.
GO_WORK = {
    "compute": ("main.leaf", ROOT + COMPUTE),
    "deep": ("main.leaf", (*ROOT, "main.deep", *["main.descend"] * 301, *COMPUTE)),
    "clock": ("runtime.nanotime1|time.now", (*ROOT, "main.clock", "time.Now")),
    "statistics": ("runtime.readmemstats_m",
                   (*ROOT, "main.statistics", "runtime.ReadMemStats", "runtime.systemstack")),
    "recovering": ("main.leaf",
                   (*ROOT, "main.recovering", "main.fault", "runtime.sigpanic", *COMPUTE)),
    "garbage": ("main.tree", (*ROOT, "main.garbage")),
}
C_WORK = {
    "call_c": ("c_leaf", (*ROOT, "main.callC", *INTO_C, "c_outer")),
    "call_back": ("c_leaf|main.leaf", ("runtime.goexit", "main.callBack", *INTO_C, "c_calls_back")),
    "from_thread": ("main.both", ("start_thread", "c_calls_back", *INTO_GO, "main.goCallback")),
}


def check_work(profile, work, share=0.95):
    """No stack may be wrong, and few may fall short."""
    leaves, callers = (GO_WORK | C_WORK)[work]
    reached = profile.select(where=lambda sample: set(leaves.split("|")) & set(sample.stack))
    whole = [sample for sample in reached if sample.whole]
    own = [sample for sample in whole if work != "clock" or sample.has("time.Now")]
    assert [sample.stack for sample in own if not sample.has(*callers)] == []
    assert sum(sample.value for sample in own) > 0, profile.describe()
    assert sum(each.value for each in whole) >= share * sum(each.value for each in reached), \
        profile.describe(where=lambda sample: not sample.whole)


def profile_work(profiler, program, work):
    """Includes the work's first samples, for which no rule is known."""
    leaves = (GO_WORK | C_WORK)[work][0].split("|")

    def with_its_leaf():
        program.order(f"{work} {WORK_MS}")
        profile = history(profiler)
        return any(profile.select(leaf) for leaf in leaves) and profile

    return wait_until(with_its_leaf, f"a sample in {leaves}")


def attach_when_ready(launch, program):
    program.order("compute 0")
    return attach(launch, program.pid, *HZ)


@pytest.mark.both_placements
@pytest.mark.always_both(work="call_back")
@versions
@pytest.mark.parametrize("work", GO_WORK | C_WORK)
def test_stacks(launch, version, work):
    host = launch.run(build_go(version, STRIPPED), flags=HZ)
    profile = profile_work(host, host, work)
    check_work(profile, work)
    assert profile.whole_share() > 0.95, profile.describe(where=lambda sample: not sample.whole)
    assert not any("Go" in comment for comment in profile.comments)


@needs_perf_events
@versions
@pytest.mark.parametrize("work", GO_WORK)
def test_static_program_attached(launch, version, work):
    program = launch.plain(build_go(version, STRIPPED, cgo=False))
    profile = profile_work(attach_when_ready(launch, program), program, work)
    check_work(profile, work)
    assert profile.whole_share() > 0.9, profile.describe(where=lambda sample: not sample.whole)


@needs_perf_events
def test_attached_before_it_is_executed(launch):
    """Its events are replaced by ones that follow frame pointers off the system stack."""
    program = launch.plain("sh", "-c", 'read -r _; echo done $$ 0; read -r _; exec "$0"',
                           build_go("debian", STRIPPED, cgo=False))
    profiler = attach_when_ready(launch, program)
    program.send("")
    wait_until(lambda: profile_work(profiler, program, "statistics").select(
        *GO_WORK["statistics"][1]))


@needs_perf_events
@versions
def test_names_and_lines_outlive_the_program(version, workdir):
    run(PPROFD, "run", *HZ, "--output", "cpu", "--", build_go(version, STRIPPED, cgo=False),
        input="compute 300\ngarbage 300\n", cwd=workdir)
    profile = Profile((workdir / "cpu").read_bytes(), full=True)
    source = PROGRAMS / "go/main.go"
    lines = {text.partition("// line: ")[2]: number
             for number, text in enumerate(source.read_text().splitlines(), 1)}
    assert {(frame.name, frame.filename, frame.line, frame.inlined)
            for sample in profile.select("main.leaf") for frame in sample.frames
            if frame.name in ("main.outer", "main.inner")} == {
        ("main.outer", str(source), lines["outer"], False),
        ("main.inner", str(source), lines["inner"], True)}
    marking = profile.select("runtime.gcBgMarkWorker.func2", where=lambda sample: sample.whole)
    assert {sample.stack[sample.stack.index("runtime.systemstack") - 1] for sample in marking} == {
        "runtime.gcBgMarkWorker"}


@needs_perf_events
@versions
def test_attached_to_c_that_reuses_the_frame_pointer(launch, version):
    program = launch.plain(build_go(version, STRIPPED))
    profile = profile_work(attach_when_ready(launch, program), program, "call_c")
    cut = profile.total(OTHER_STACK, "runtime.asmcgocall", "c_leaf")
    assert cut > 0.8 * profile.total("c_leaf"), profile.describe()
    assert any("between Go and C" in comment for comment in profile.comments)


@slow
@needs_perf_events
@versions
@pytest.mark.parametrize("work, share", [("call_c", 0.95), ("call_back", 0)])
def test_attached_to_c_that_keeps_it(launch, version, work, share):
    program = launch.plain(
        build_go(version, c_flags="-fno-omit-frame-pointer -DKEEPS_FRAME_POINTER"))
    profile = profile_work(attach_when_ready(launch, program), program, work)
    if share:
        check_work(profile, work, share)
    else:
        assert profile.select(OTHER_STACK, *INTO_GO, "main.goCallback"), profile.describe()
        assert all(sample.has(*C_WORK[work][1]) or sample.stack[0] == OTHER_STACK
                   for sample in profile.select("c_leaf"))


@pytest.mark.parametrize("way", ["embedded", pytest.param("attached", marks=needs_perf_events)])
@versions
def test_sleeping_threads(launch, version, way):
    command = build_go(version, STRIPPED)
    program = launch.run(command) if way == "embedded" else launch.plain(command)
    profiler = program if way == "embedded" else attach_when_ready(launch, program)
    program.order("doze")
    program.order("doze_in_c")
    stacks = [("runtime.goexit", "main.doze", "syscall.Pause"),
              ("runtime.goexit", "main.dozeInC", *INTO_C, "c_doze"),
              ("runtime.goexit", "runtime.main", "main.main", "syscall.read")]
    wait_until(lambda: all(map(lambda stack: profiler.profile("threads").select(*stack), stacks)))
    profile = profiler.profile("wall", seconds=0.3)
    assert all(profile.select(*stack) for stack in stacks), profile.describe()
    assert profile.whole_share() > 0.95, profile.describe()


@pytest.mark.both_placements
@versions
def test_heap_and_locks_of_c(launch, version):
    host = launch.run(build_go(version, STRIPPED), flags=["--heap", "--locks"])
    host.order("allocate_in_c")
    host.order("lock_in_c")
    heap, block = host.profile("heap"), host.profile("block")
    assert heap.total("runtime.goexit", "main.allocateInC", *INTO_C, "c_allocate") >= 32 << 20, \
        heap.describe()
    assert block.select("runtime.goexit", "main.lockInC", *INTO_C, "c_contend"), block.describe()


BUILDS = {"unstripped": [],
          "pie": ["-buildmode=pie", STRIPPED],
          "lld": ["-buildmode=pie", "-ldflags=-s -w -extldflags '-fuse-ld=lld -rdynamic'"],
          "unoptimized": ["-gcflags=-N -l"]}


@slow
@versions
@pytest.mark.parametrize("kind", BUILDS)
def test_ways_to_build(launch, version, kind):
    if kind == "lld" and not shutil.which("ld.lld"):
        pytest.skip("there is no lld")
    host = launch.run(build_go(version, *BUILDS[kind]), flags=HZ)
    profile = profile_work(host, host, "call_back")
    check_work(profile, "call_back")
    assert profile.select("main.goCallback", *COMPUTE)


@slow
@versions
def test_library_that_is_loaded_later(launch, version):
    library = build_go(version, "-buildmode=c-shared", STRIPPED)
    host = launch.run(build("runtimes/go_loader.c"), library, flags=HZ)
    host.order("garbage 50")
    profile = profile_work(host, host, "call_back")
    check_work(profile, "call_back")
    assert profile.select("main.goCallback", *COMPUTE)


@slow
@needs_perf_events
@versions
def test_program_without_sections_whose_file_has_gone(launch, version, workdir):
    data = bytearray(build_go(version, "-buildmode=pie", STRIPPED, cgo=False).read_bytes())
    data[40:48], data[60:64] = bytes(8), bytes(4)
    (workdir / "bare").write_bytes(data)
    (workdir / "bare").chmod(0o755)
    program = launch.plain(workdir / "bare")
    program.order("compute 0")
    (workdir / "bare").unlink()
    profiler = attach_when_ready(launch, program)
    check_work(profile_work(profiler, program, "statistics"), "statistics")


def test_table_of_an_unknown_format(launch, workdir):
    """The runtime checks its table too, so the program is stood in for by C with a Go section."""
    (workdir / "info").write_bytes(b"\xff Go buildinf:")
    run("objcopy", "--add-section", ".go.buildinfo=info", build("attached.c"), "c", cwd=workdir)
    host = launch.run(workdir / "c", flags=HZ)
    host.order("work 100")
    profile = history(host)
    assert profile.select("main", "work")
    assert any("Go 1.18 and later" in comment for comment in profile.comments)


def own_profile(path):
    """Go's profile, as a count of samples by function and those below it."""
    counts = collections.Counter()
    listing = go_pprof("-traces", "-sample_index=samples", path).stdout
    for trace in listing.split("\n-----------+")[1:-1]:
        lines = [line.replace(" (inline)", "").split() for line in trace.splitlines()[1:]]
        counts.update(dict.fromkeys(["", *(line[-1] for line in lines)], int(lines[0][0])))
    return counts


def check_agreement(profile, theirs, names):
    for name in names:
        ours, expected = profile.share(name), theirs[name] / theirs[""]
        error = math.sqrt(expected * (1 - expected) *
                          (1 / theirs[""] + 1 / profile.total(type="samples")))
        print(f"{name}: {ours:.3f}, and {expected:.3f} of Go's {theirs['']} samples")
        assert ours == pytest.approx(expected, abs=4 * error + 0.01), name


@slow
@versions
def test_agreement_with_pprof(launch, version, workdir):
    host = launch.run(build_go(version, STRIPPED), flags=HZ)
    for order in ("start_pprof", "shares 3000", "garbage 3000", "call_c 1000", "stop_pprof"):
        host.order(order, timeout=300)
    check_agreement(history(host), own_profile(workdir / "own.pprof"),
                    ["main.light", "main.medium", "main.heavy", "main.inner", "main.tree",
                     "main.callC", "runtime.mallocgc", "runtime.gcBgMarkWorker", "runtime.gcDrain"])


@slow
@needs_perf_events
@pytest.mark.timeout(STRESS_TIMEOUT)
@versions
def test_compiler(version, workdir):
    go = find_go(version)
    listed = run(go, "list", "-export", "-deps", "-f", "packagefile {{.ImportPath}}={{.Export}}",
                 "go/types", cwd=workdir, env={"CGO_ENABLED": "0"}, timeout=550).stdout
    imports = [line for line in listed.splitlines() if "=/" in line]
    (workdir / "imports").write_text("\n".join(imports))
    folder, *files = run(go, "list", "-f", '{{.Dir}} {{join .GoFiles " "}}', "go/types",
                         cwd=workdir).stdout.split()
    compiler = Path(run(go, "env", "GOTOOLDIR").stdout.strip()) / "compile"
    command = [compiler, "-std", "-p", "go/types", "-importcfg", "imports"]
    sources = [Path(folder) / name for name in files]
    run(*command, "-o", "plain.o", *sources, cwd=workdir, timeout=300)
    run(PPROFD, "run", "--hz", 1000, "--output", "cpu", "--", *command, "-cpuprofile", "own.pprof",
        "-o", "profiled.o", *sources, cwd=workdir, timeout=300)
    assert (workdir / "plain.o").read_bytes() == (workdir / "profiled.o").read_bytes()
    profile = Profile((workdir / "cpu").read_bytes(), full=True)
    print(f"{profile.whole_share():.4f} whole", profile.describe(where=lambda each: not each.whole))
    assert profile.whole_share() > 0.95
    assert not [name for name in profile.functions() if name.startswith("compile+")]
    check_agreement(profile, own_profile(workdir / "own.pprof"),
                    ["cmd/compile/internal/ssa.Compile", "cmd/compile/internal/ssa.regalloc",
                     "runtime.mallocgc", "runtime.gcBgMarkWorker"])
    for profiled in repeated_runs(workdir, *command, "-o", "profiled.o", *sources):
        assert profiled.returncode == 0, profiled.stderr
        assert (workdir / "plain.o").read_bytes() == (workdir / "profiled.o").read_bytes()
        (workdir / "profiled.o").unlink()


def check_stress(profile):
    assert not profile.select("runtime.goexit", "[unsampled]")
    for sample in profile.select("c_leaf", where=lambda each: each.whole):
        assert sample.has("main.callC", *INTO_C, "c_outer") or sample.has("start_thread") or \
            sample.has("main.callBack", *INTO_C, "c_calls_back"), sample.stack


@slow
@pytest.mark.both_placements
@pytest.mark.timeout(STRESS_TIMEOUT)
@versions
def test_collection_stress(launch, version):
    host = launch.run(build_go(version, STRIPPED), flags=HIGHEST_RATE)
    assert profile_order(host, f"stress {STRESS_SECONDS:.0f}", check_stress).share("whole") > 0.95
    check_stress(history(host))
    assert host.stdout == f"done {host.pid} 0\n"
    host.popen.stdin.close()
    assert host.wait() == 0 and "fatal" not in host.stderr
