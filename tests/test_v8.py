"""JavaScript's frames in Node.js, with default flags."""

import collections
import functools
import json
import os
import re
from pathlib import Path

import pytest

from harness import PPROFD, ROOT, Profile, build, run, wait_until
from harness.attach import attach
from harness.process import needs_perf_events
from harness.runtimes import NODE_VERSIONS, PROGRAMS, find_program, find_version, gather, history
from harness.stress import HIGHEST_RATE, STRESS_SECONDS, STRESS_TIMEOUT, Tally, repeated_runs

pytestmark = [pytest.mark.both_placements,
              pytest.mark.skipif(os.uname().machine != "x86_64", reason="V8 is read on x86-64")]

WORKLOAD = PROGRAMS / "v8/workload.cjs"
CHURN = PROGRAMS / "v8/churn.cjs"
LINES = {text.rsplit(" // ", 1)[1]: number
         for number, text in enumerate(WORKLOAD.read_text().splitlines(), 1) if " // " in text}
UNKNOWN = "[unknown JavaScript code]"
WAIT = "v8::internal::FutexEmulation::WaitJs32"
STRINGIFY = "v8::internal::JsonStringify"
ANONYMOUS = f"(anonymous workload.cjs:{LINES['anonymous']})"
COMPUTE = ("compute", "middle", "mix")
ORDERS = [COMPUTE, ("fibonacci", "fibonacci"), ("allocate", "from", ANONYMOUS, "Shape"),
          ("throughNative", STRINGIFY, "toJSON", "área𝒳", "fibonacci"),
          ("throughBuiltin", "sort", "orders.inferred", "mix"), ("catcher", "thrower"),
          ("matcher", "[regular expression]"),
          ("callWasm", "[WebAssembly]", "calledByWasm", "fibonacci")]
# The workload's functions that each may call, with or without other frames in between.
CALLS = {
    "main": {"mixed"},
    "mixed": {order[0] for order in ORDERS},
    "compute": {"middle"}, "middle": {"mix"}, "fibonacci": {"fibonacci"},
    "allocate": {ANONYMOUS}, ANONYMOUS: {"Shape"},
    "throughNative": {"toJSON"}, "toJSON": {"área𝒳"}, "área𝒳": {"fibonacci"},
    "throughBuiltin": {"orders.inferred"}, "orders.inferred": {"mix"},
    "catcher": {"thrower"}, "callWasm": {"calledByWasm"}, "calledByWasm": {"fibonacci"},
}
TIERS = {"Ignition": ["--no-opt", "--no-sparkplug", "--no-maglev",
                      "--no-enable-lazy-source-positions"],
         "Sparkplug": ["--no-opt", "--always-sparkplug", "--no-maglev"],
         "Maglev": ["--maglev", "--no-turbofan"]}


@pytest.fixture(params=["system", *(pytest.param(version, marks=pytest.mark.slow)
                                    for version in NODE_VERSIONS)])
def node(request):
    if request.param == "system":
        return find_program("node")
    return find_version(f"nodejs{request.param}", "node")


@pytest.fixture
def start(launch, node):
    def start(scenario, *node_flags, flags=()):
        host = launch.run(node, *node_flags, WORKLOAD, scenario, flags=["--hz", 1000, *flags])
        host.wait_for_output("ready")
        return host

    return start


@functools.cache
def names_its_own_code(node):
    """Debian unstable's library exports V8's public functions alone."""
    files = [node, *re.findall(r"=> (\S+/libnode\S+)", run("ldd", node).stdout)]
    return any(b"_ZN2v88internal13JsonStringify" in Path(file).read_bytes() for file in files)


def nameable(node, *names):
    return [name for name in names if names_its_own_code(node) or not name.startswith("v8::")]


def own_frames(sample):
    return [frame for frame in sample.frames if frame.filename == str(WORKLOAD)]


def is_complete(sample):
    return sample.whole and not any("JavaScript" in name for name in sample.stack)


def check_mixed(profile):
    main_thread = profile.total("_start") - profile.total("_start", "[unsampled]")
    broken = profile.total(where=lambda sample: not is_complete(sample)) - profile.total(
        "[unsampled]")
    complete = profile.total("_start", "main", "mixed", where=is_complete)
    print(f"whole and named: {complete / (main_thread + broken):.4f}")
    assert complete >= 0.95 * (main_thread + broken), profile.describe(
        where=lambda sample: not is_complete(sample))
    assert profile.share("[anon]") == 0, profile.describe("[anon]")
    assert profile.share("Builtins_InterpreterEntryTrampoline") < 0.01

    def skips_a_call(sample):
        names = [frame.name for frame in own_frames(sample)][1:]
        return any(callee not in CALLS.get(caller, ()) for caller, callee in zip(names, names[1:]))

    # Where a call was inlined, V8 gives some instructions no position.
    odd = profile.total("mixed", where=lambda sample: is_complete(sample) and skips_a_call(sample))
    print(f"with a caller missing: {odd / complete:.4f}")
    assert odd < 0.01 * complete, profile.describe("mixed", where=skips_a_call)


@pytest.mark.always_both(node="system")
def test_mixed_workload(start, node):
    host = start("mixed")
    check_mixed(gather(host, 1200, "mixed"))
    wait_until(lambda: (past := history(host)) and all(
        past.select("mixed", *nameable(node, *order)) for order in ORDERS))


def has_exact_lines(sample):
    return [frame.line for frame in own_frames(sample)][-3:] == [LINES[name] for name in COMPUTE]


def test_lines_of_inlined_functions(start):
    host = start("compute")
    wait_until(lambda: gather(host, 200, *COMPUTE).share(*COMPUTE, where=has_exact_lines) > 0.8)


@pytest.mark.parametrize("tier", TIERS)
def test_each_tier(start, node, tier):
    options = run(node, "--v8-options").stdout
    if tier == "Maglev" and not re.search(r"default: --maglev$", options, re.M):
        pytest.skip("this Node.js does not use Maglev")
    flags = [flag for flag in TIERS[tier] if f"  {flag.replace('--no-', '--')} " in options]
    order = COMPUTE[:1] if tier == "Maglev" else COMPUTE  # it inlines, and keeps no positions
    profile = gather(start("compute", *flags), 200, *order)
    assert profile.total("_start", "main", *order) > 0.8 * (
        profile.total("_start") - profile.total("_start", "[unsampled]")), profile.describe()
    for sample in profile.select(*order):
        for frame in (frame for frame in own_frames(sample) if frame.name in order):
            assert 0 <= frame.line - LINES[f"first of {frame.name}"] <= 4, frame
    if tier == "Ignition":
        assert profile.total(*order, where=has_exact_lines) > 0.8 * profile.total(*order)


def test_code_with_no_frame_that_cpp_has_called(start, node):
    host = start("callBriefly", "--no-opt", "--always-sparkplug")
    profile = gather(host, 600, *nameable(node, "callBriefly", STRINGIFY, "toJSON"))
    assert profile.share("[anon]") == 0, profile.describe("[anon]")


def test_unusual_scope_source_and_file(start):
    profile = gather(start("crowded"), 50, "crowded", "compute")
    assert {(frame.filename, frame.line) for sample in profile.samples for frame in sample.frames
            if frame.name == "crowded" and frame.filename != str(WORKLOAD)} == {
        ("/odd place.js", 15)}


@pytest.mark.always_both(node="system")
def test_workers_running_and_sleeping(start, node):
    host = start("workers")
    wait_until(lambda: host.profile(seconds=0.2).select("main", *COMPUTE, where=is_complete))
    for route, query in [("threads", {}), ("wall", {"seconds": 0.3})]:
        asleep = wait_until(
            lambda: host.profile(route, **query).select(*nameable(node, "napping", WAIT)))
        for sample in asleep:
            assert is_complete(sample) and sample.has("main", "nap", "napping"), sample.stack


def test_heap_and_locks(start, node):
    host = start("hoarding", flags=["--heap", "--locks"])
    heap = host.profile("heap")
    assert heap.total("main", "hoarding", "alloc", where=is_complete) > 15 << 20, heap.describe()
    wait_until(lambda: host.profile("block", seconds=0.3).select(
        *nameable(node, "main", "hoarding", "napping", WAIT), where=is_complete))


def check_churn(profile):
    """Returns the share of the scripts' time in which all their functions have names."""
    named = 0
    for sample in profile.samples:
        numbers = {name: int(number) for name, number in re.findall(
            r"\b(anchor|outer|inner|closure)_(\d+)", ";".join(sample.stack))}
        scripts = {numbers[name] for name in numbers if name != "anchor"}
        assert len(scripts) <= 1, sample.stack
        for script in scripts:
            assert numbers.get("anchor", script) % 7 == script % 7, sample.stack
            assert {frame.filename for frame in sample.frames
                    if frame.name.endswith(f"_{script}") and frame.name[0] != "a"} == {
                f"script_{script}.js"}
            named += sample.value * (UNKNOWN not in sample.stack)
    share = named / profile.total(where=lambda sample: any(
        name.startswith("anchor_") for name in sample.stack))
    print(f"named: {share:.4f}; whole: {profile.whole_share():.4f}")
    assert profile.whole_share() > 0.95, profile.describe(where=lambda sample: not sample.whole)
    return share


CHURN_FLAGS = ["--expose-gc", "--stress-compaction", "--no-compilation-cache"]


def test_collected_functions_never_get_another_s_name(launch, node):
    host = launch.run(node, *CHURN_FLAGS, CHURN, 600, flags=["--hz", 1000])
    wait_until(lambda: (past := history(host)).total("anchor_3") > 0.05e9 and check_churn(past) > 0)


@pytest.mark.slow
@pytest.mark.timeout(STRESS_TIMEOUT)
def test_collection_stress(launch, node):
    host = launch.run(node, *CHURN_FLAGS, CHURN, int(STRESS_SECONDS), flags=HIGHEST_RATE)
    shares, tally = [], Tally()
    while "done" not in host.stdout:
        tally.add(profile := host.profile(seconds=2))
        if profile.select("anchor_3"):
            shares.append(check_churn(profile))
    print(tally)
    host.send("")
    assert host.wait() == 0
    assert host.stdout == run(node, "--expose-gc", CHURN, 0, input="\n").stdout
    assert max(shares) > 0.2


@needs_perf_events
@pytest.mark.embedded_only("it is attached")
@pytest.mark.slow
def test_attached(launch, node):
    host = launch.plain(node, WORKLOAD, "mixed")
    host.wait_for_output("ready")
    profile = gather(attach(launch, host.pid, "--hz", 1000), 800, "mixed")
    check_mixed(profile)
    assert any("JavaScript functions" in comment for comment in profile.comments)


@needs_perf_events
@pytest.mark.slow
@pytest.mark.embedded_only("it is attached")
def test_attached_never_gives_another_s_name(launch, node):
    host = launch.plain(node, *CHURN_FLAGS, CHURN, 600)
    profiler = attach(launch, host.pid, "--hz", 1000)
    for _ in range(3):
        wait_until(lambda: (profile := profiler.profile(seconds=2)).select("anchor_3")
                   and check_churn(profile) > 0, timeout=200)


def test_unknown_version_gets_a_comment(launch):
    host = launch.run(build("runtimes/v8/impostor.c", "-rdynamic"))
    wait_until(lambda: any("runs V8 99.1, and only its native frames" in comment
                           for comment in host.profile(seconds=0.1).comments))


def shares_by_cpu_prof(path):
    """Each function's share of the samples under `mixed`, with its callees'."""
    recorded = json.loads(path.read_text())
    nodes = {node["id"]: node for node in recorded["nodes"]}
    parents = {child: node["id"] for node in nodes.values() for child in node.get("children", [])}
    counts = collections.Counter()
    for number in recorded["samples"]:
        names = set()
        while number in parents:
            names.add(nodes[number]["callFrame"]["functionName"])
            number = parents[number]
        counts.update(names if "mixed" in names else ())
    return {name: count / counts["mixed"] for name, count in counts.items()}


def profile_whole_run(workdir, *command):
    output = run(PPROFD, "run", "--hz", 1000, "--output", workdir / "run.pb.gz", "--", *command,
                 check=False, timeout=400)
    return Profile((workdir / "run.pb.gz").read_bytes(), full=True), output


@pytest.mark.slow
def test_agrees_with_cpu_prof(node, workdir):
    """Both watch one run. V8's profiler takes the collector's time away from the functions, and
    mostly counts an inlined function, such as `mix`, as its caller."""
    profile, _ = profile_whole_run(workdir, node, "--cpu-prof", f"--cpu-prof-dir={workdir}",
                                   "--cpu-prof-name=v8.json", WORKLOAD, "mixed", 500)

    def time_in(*names):
        return profile.total(*names) - profile.total(*names, "v8::internal::Heap::CollectGarbage")

    theirs = shares_by_cpu_prof(workdir / "v8.json")
    for name in ["compute", "fibonacci", "allocate", "throughNative", "toJSON", "throughBuiltin",
                 "catcher", "matcher", "callWasm"]:
        ours = time_in("mixed", name) / time_in("mixed")
        print(f"{name}: {ours:.3f}, by --cpu-prof {theirs[name]:.3f}")
        assert ours == pytest.approx(theirs[name], abs=0.05), name


@pytest.mark.slow
@pytest.mark.timeout(STRESS_TIMEOUT)
def test_typescript_compiler(node, workdir):
    compiler = ROOT / "node_modules/typescript/lib/tsc.js"
    if not compiler.exists():
        pytest.skip("TypeScript is missing; run `npm ci`")
    command = [node, compiler, "--project", ROOT, "--listFiles"]
    profile, profiled = profile_whole_run(workdir, *command)
    plain = run(*command, check=False, timeout=400)
    assert (profiled.returncode, profiled.stdout) == (plain.returncode, plain.stdout)

    def is_main_thread(sample):
        return not sample.has("start_thread") and not sample.has("[unsampled]")

    complete = profile.total("_start", where=is_complete) / profile.total(where=is_main_thread)
    print(f"whole and named: {complete:.4f}")
    assert complete >= 0.95, profile.describe(where=lambda sample: not is_complete(sample))
    assert profile.select("executeCommandLine", "checkSourceFile")
    source = compiler.with_name("_tsc.js")
    starts = {}  # the first and last line of each function at the margin
    for number, text in enumerate(source.read_text().split("\n"), 1):
        if match := re.match(r"function (\w+)\(", text):
            starts[name := match[1]] = [number, None]
        elif text == "}" and starts and starts[name][1] is None:
            starts[name][1] = number
    checked = [frame for sample in profile.samples for frame in sample.frames
               if frame.filename == str(source) and frame.name in starts]
    assert len({frame.name for frame in checked}) > 50
    assert {(frame.name, frame.line) for frame in checked
            if not starts[frame.name][0] <= frame.line <= starts[frame.name][1]} == set()
    for profiled in repeated_runs(workdir, *command):
        assert (profiled.returncode, profiled.stdout) == (plain.returncode, plain.stdout)
