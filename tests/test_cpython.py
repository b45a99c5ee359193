"""Python's frames, in each version that the tracer knows."""

import collections
import contextlib
import http.client
import os
import re

import pytest

from harness import build, run, wait_until
from harness.attach import attach
from harness.process import needs_perf_events
from harness.runtimes import PROGRAMS, PYTHON_VERSIONS, find_program, gather, history
from harness.scripts import STRESS_SECONDS, check_ended_threads, check_stress

pytestmark = pytest.mark.both_placements

WORKLOAD = PROGRAMS / "workload.py"
LINES = {text.split("  # ")[1]: number
         for number, text in enumerate(WORKLOAD.read_text().splitlines(), 1) if "  # " in text}
SLOW = set(PYTHON_VERSIONS[1:]) - {"3.14"}
SANDWICH = ("<module>", "sandwich", "outer", "c_middle", "inner", "Shape.área")


@pytest.fixture(params=[pytest.param(version, marks=[pytest.mark.slow] if version in SLOW else [])
                        for version in PYTHON_VERSIONS])
def python(request):
    return find_program(f"python{request.param}")


@pytest.fixture
def start(launch, python):
    def start(scenario):
        library = build("runtimes/middle.c", "-shared", "-fPIC")
        host = launch.run(python, WORKLOAD, library, scenario, flags=["--hz", 1000])
        host.wait_for_output("ready")
        return host

    return start


def setting(python, expression):
    return run(python, "-c", f"from sysconfig import *; print({expression})").stdout.strip()


def python_frames(sample):
    return [frame for frame in sample.frames if frame.filename == str(WORKLOAD)]


def test_layout(python):
    include = setting(python, "get_path('include')")
    program = build("runtimes/cpython_layouts.c", f"-I{include}", "-w")
    *differences, count = run(program).stdout.splitlines()
    assert not differences
    assert int(count) > 35


@pytest.mark.always_both(python=PYTHON_VERSIONS[0])
def test_python_calls_c_calls_python(start):
    profile = gather(start("sandwich"), 800, *SANDWICH)
    print(f"in order: {profile.sampled_share(*SANDWICH):.4f}")
    assert profile.sampled_share("Py_RunMain", *SANDWICH) >= 0.95, profile.describe()
    assert profile.whole_share() >= 0.95
    for sample in profile.select(*SANDWICH):
        lines = [frame.line for frame in python_frames(sample)]
        assert lines[2:4] == [LINES["outer"], LINES["inner"]]


def test_threads_with_and_without_the_gil(start):
    profile = gather(start("threads"), 400, "c_thread_main")
    for order in [("Thread.run", "without_gil", "c_spin"),
                  ("c_thread_main", "inner", "Shape.área")]:
        assert profile.total(*order) > 0, profile.describe()
    # A search for a thread's state rightly fails if it meets one that is being made or freed.
    assert profile.sampled_share("[missing Python frames]") < 0.1, profile.describe()
    for sample in profile.select("c_spin"):
        stateless = sample.has("c_thread_main") or sample.has("[missing Python frames]")
        assert [frame.name for frame in python_frames(sample)] == (
            [] if stateless else ["without_gil"]), sample.stack


@pytest.mark.parametrize("route", ["wall", "threads"])
def test_sleeping_threads(start, route):
    host = start("threads")

    def leaves():
        profile = host.profile(route, **({"seconds": 0.3} if route == "wall" else {}))
        return {tuple((frame.name, frame.line) for frame in python_frames(sample))[-1:]
                + (sample.has("<module>", "threads"),) for sample in profile.samples
                if sample.whole and python_frames(sample)}

    wait_until(lambda: leaves() >= {(("waiting", LINES["waiting"]), False),
                                    (("napping", LINES["napping"]), False),
                                    (("napping", LINES["napping"]), True)})


def test_threading_s_names(start):
    host = start("named")

    def names(route, function, **query):
        return {(sample.labels["thread"], sample.labels.get("thread_name"))
                for sample in host.profile(route, **query).select(function)}

    long_name = {("ingest-worker-n", "ingest-worker-number-1")}
    wait_until(lambda: names("profile", "sandwich", seconds=0.2) == long_name)
    wait_until(lambda: names("wall", "sandwich", seconds=0.2) == long_name)
    wait_until(lambda: {whole or short for short, whole in names("threads", "napping")}
               == {"naps à lot"})
    host.send("")
    wait_until(lambda: {whole or short for short, whole in names("profile", "c_spin", seconds=0.2)}
               == {"renamed"})


@needs_perf_events
@pytest.mark.embedded_only("it is attached")
def test_attached(launch, python):
    library = build("runtimes/middle.c", "-shared", "-fPIC")
    host = launch.plain(python, WORKLOAD, library, "named")
    host.wait_for_output("ready")
    profiler = attach(launch, host.pid)
    order = ("Worker.run", *SANDWICH[1:])
    wait_until(lambda: profiler.profile("threads").select("Thread.run", "napping"))
    profile = wait_until(lambda: (past := history(profiler)).total(*order) > 0.2e9 and past)
    assert any("Python frames of a running thread" in comment for comment in profile.comments)
    for sample in profile.select("c_spin"):
        assert sample.has("without_gil") or sample.has("[missing Python frames]"), sample.stack
    wait_until(lambda: profiler.profile(seconds=0.2).select(
        "without_gil", "c_spin", thread_name="Thread-1 (without_gil)"))


@needs_perf_events
@pytest.mark.embedded_only("it is attached")
def test_attached_threads_that_ended_unread_say_so(launch, python):
    check_ended_threads(launch, [python, PROGRAMS / "ending_threads.py"], "Python", "strfry")


def test_generators_and_coroutines(start):
    profile = gather(start("coroutines"), 200, "inner")
    order = ("coroutines", "Handle._run", "task", "awaited", "delegate", "numbers", "inner")
    assert profile.sampled_share(*order) > 0.8, profile.describe()


def test_deep_stack_is_whole(start):
    profile = gather(start("deep"), 200, "inner")
    assert profile.sampled_share("Py_RunMain", "deep", *["descend"] * 521, *SANDWICH[1:]) > 0.95


def test_deeper_stack_keeps_its_leaf_end(start):
    profile = gather(start("too_deep"), 200, "inner")
    assert profile.sampled_share("[truncated]", *["descend"] * 512, *SANDWICH[1:]) > 0.95


def test_freed_code_never_gets_another_s_name(start, python):
    profile = gather(start("short_lived"), 400, "call_odd")
    for kind, other in [("even", "odd"), ("odd", "even")]:
        callees = {stack[stack.index(f"call_{kind}") + 1:][:1]
                   for stack in profile.stacks(f"call_{kind}")}
        # A free-threaded build keeps code until a full collection, or for ever.
        assert ("[unknown Python code]",) in callees or python.endswith("t"), profile.describe()
        assert not any(name.startswith(other) for callee in callees for name in callee), callees


def test_module_bodies_are_named_though_freed(start):
    profile = gather(start("modules"), 400, "call_odd")
    assert profile.sampled_share("modules", "<module>") > 0.8, profile.describe()
    for kind, line in [("even", 100), ("odd", 101)]:
        bodies = [[frame for frame in sample.frames if frame.name == "<module>"][-1]
                  for sample in profile.select(f"call_{kind}", "<module>")]
        assert all(frame.filename.startswith(f"{kind}/模块") for frame in bodies), bodies
        assert {frame.line for frame in bodies} - {0} == {line}


def test_forked_child(start):
    host = start("forked")
    wait_until(lambda: host.profile(seconds=0.3).select(
        "forked", *SANDWICH[1:], where=lambda sample: sample.labels["pid"] != host.pid))


@pytest.mark.slow
def test_agrees_with_py_spy(start, python, workdir):
    if python.endswith("t"):
        pytest.skip("py-spy does not read free-threaded builds")
    host = start("sandwich")
    wait_until(lambda: host.profile(seconds=0.05).select(*SANDWICH))
    theirs, ours = collections.Counter(), collections.Counter()
    while ours.total() < 3e9 or theirs.total() < 750:
        request = host.begin(seconds=2)
        spied = run(find_program("py-spy"), "record", "--pid", host.pid, "--duration", 2, "--rate",
                    250, "--nonblocking", "--format", "raw", "--output", workdir / "spied",
                    check=False)
        if "Permission Denied" in spied.stderr:
            pytest.skip("py-spy may not read another process here")
        assert spied.returncode == 0, spied.stderr
        lines = (workdir / "spied").read_text().splitlines()
        samples = request.profile().samples
        assert lines and samples
        for line in lines:
            stack = tuple(re.findall(r"([^;]+) \(workload\.py:(\d+)\)", line))
            theirs[stack] += int(line.split()[-1])
        for sample in samples:
            ours[tuple((frame.name.split(".")[-1], str(frame.line))
                       for frame in python_frames(sample))] += sample.value
    print([(stack[-1], round(weight / counter.total(), 3))
           for counter in (ours, theirs) for stack, weight in counter.most_common(2)])
    assert [stack for stack, _ in ours.most_common(2)] == [
        stack for stack, _ in theirs.most_common(2)]
    assert [int(stack[-1][1]) for stack, _ in ours.most_common(2)] == [LINES["heavy"],
                                                                       LINES["light"]]
    for stack, weight in ours.most_common(2):
        # Four standard errors, with 750 samples on each side.
        assert weight / ours.total() == pytest.approx(theirs[stack] / theirs.total(), abs=0.09)


def test_loaded_and_unloaded_later(launch, python):
    library = setting(python, "get_config_var('LIBDIR') + '/libpython' + get_python_version()")
    if not os.path.exists(f"{library}.so.1.0"):
        pytest.skip("this Python has no shared library")
    host = launch.run(build("runtimes/embed.c", "-ldl"), f"{library}.so.1.0", flags=["--hz", 1000],
                      env={"PYTHONHOME": setting(python, "get_config_var('prefix')")})
    host.order("load")
    host.profile(seconds=0.1)
    host.order("run")
    profile = history(host)
    assert profile.total("main", "<module>", "embedded") > 0.8 * 0.3e9, profile.describe()
    host.order("unload")
    assert not any("Python" in comment for comment in host.profile(seconds=0.1).comments)


def test_unknown_version(launch):
    host = launch.run(build("runtimes/future_python.c", "-rdynamic"), flags=["--hz", 1000])
    profile = gather(host, 100, "main")
    assert profile.sampled_share("_start", "main") > 0.9
    assert any("Python 3.99" in comment for comment in profile.comments)


@pytest.mark.slow
@pytest.mark.timeout(STRESS_SECONDS + 300)
@pytest.mark.parametrize("scenario, hottest", [("collecting", "churn"), ("tools", "tools")])
def test_stress(launch, python, scenario, hottest):
    check_stress(launch, [python, PROGRAMS / "stress.py", scenario], hottest)


@pytest.mark.slow
@pytest.mark.parametrize("module", ["test_threading", "test_asyncio", "test_generators", "test_gc"])
def test_python_s_own_tests(launch, python, module):
    if run(python, "-c", f"import test.{module}", check=False).returncode != 0:
        pytest.skip("this Python has no test suite; scripts/test --slow installs Debian's")

    def failures(host):
        host.wait(800)
        assert "Result:" in host.stdout or "Tests result:" in host.stdout, host.describe()
        return set(re.findall(r"^(?:FAIL|ERROR): (\w+ \(.*?\))", host.stdout + host.stderr, re.M))

    # From 3.12, fork warns of the profiler's threads, as docs/safety.md says.
    warned = ["test_main_thread_after_fork", "test_native_id_after_fork"]
    warns = not python.endswith("3.11") and not launch.supervised
    ignored = [f"--ignore={name}" for name in warned if warns]
    command = [python, "-m", "test", "-W", *ignored, module]
    host = launch.run(*command, flags=["--hz", 5000])
    traced = 0
    while host.popen.poll() is None:
        with contextlib.suppress(ConnectionError, http.client.HTTPException):  # as it ends
            traced += host.profile(seconds=1).total("<module>")
    assert traced > 0
    failed = failures(host)
    assert host.wait() == 0 or (failed and failed <= failures(launch.plain(*command))), failed
