"""Java's frames, read from HotSpot with its default flags."""

import collections
import json
import math
import os
import re
import shutil
import signal
import zipfile

import pytest

from harness import build, run, wait_until
from harness.attach import attach
from harness.hotspot import SOURCES, VERSIONS, find_jdk, java, jdks, workload
from harness.launcher import SUPERVISED, Launcher
from harness.runtimes import gather, history
from harness.stress import HIGHEST_RATE, STRESS_SECONDS, STRESS_TIMEOUT, Tally, repeated_runs

pytestmark = pytest.mark.both_placements

FAST = ["--hz", 1000]
MISSING = "[missing Java frames]"
OWN = "example.Workload."
WORK = ("start_thread", "call_stub", "java.lang.Thread.run", OWN + "work")
OTHERS = [version for version in VERSIONS if version != next(jdks(), (None, None))[1]]


@pytest.fixture(params=[pytest.param(None, id="system"),
                        *(pytest.param(version, marks=pytest.mark.slow) for version in OTHERS)])
def jdk(request):
    return find_jdk(request.param)


def is_whole(sample):
    return sample.whole and not {"[unknown Java code]", "[anon]"} & set(sample.stack)


def is_sampled(sample):
    return "[unsampled]" not in sample.stack


def whole_share(profile, **labels):
    share = profile.total(where=is_whole, **labels) / profile.total(where=is_sampled, **labels)
    print(f"whole: {share:.4f} of {profile.total(type='samples', **labels)} samples")
    return share


def describe_broken(profile, **labels):
    return profile.describe(where=lambda sample: not is_whole(sample), **labels)


def check_calls(profile):
    """Each call between the workload's methods must be on a line that names the callee."""
    lines = (SOURCES / "Workload.java").read_text().splitlines()
    checked = 0
    for sample in profile.samples:
        for caller, callee in zip(sample.frames, sample.frames[1:]):
            if caller.name.startswith(OWN) and callee.name.startswith("example.") and (
                    "$$Lambda" not in callee.name):
                assert caller.filename == callee.filename == "example/Workload.java"
                name = callee.name.rpartition(".")[2]
                assert f"{name}(" in lines[caller.line - 1], (caller, callee, sample.stack)
                checked += 1
    assert checked > 0


PATHS = [[OWN + "outer", OWN + "middle", OWN + "inner"],
         [OWN + "fibonacci"] * 10,
         [OWN + "dispatch"],
         [OWN + "allocate", "java.util.HashMap.put"],
         [OWN + "recover", OWN + "fail", "JVM_FillInStackTrace"],
         [OWN + "inNative", "Java_example_Workload_inNative", "native_spin"],
         [OWN + "inNative", "Java_example_Workload_inNative", "call_stub", OWN + "calledBack",
          OWN + "middle"],
         [OWN + "indirect", OWN + "größe𝒳"]]


def check_work(profiler):
    profile = gather(profiler, 1500, OWN + "work")
    assert whole_share(profile, thread="worker") >= 0.95, describe_broken(profile, thread="worker")
    assert profile.total(*WORK) >= profile.total(where=is_whole, thread="worker")
    assert not any("perf-PID.map" in comment for comment in profile.comments)
    unseen = PATHS

    def has_seen_all():
        nonlocal profile, unseen
        check_calls(profile)
        unseen = [path for path in unseen if not profile.select(*WORK, *path)]
        if unseen:
            print("not seen yet:", unseen)
            profile = gather(profiler, 500, OWN + "work")
        return not unseen

    wait_until(has_seen_all, "a sample on each path", timeout=120)


def check_sleepers(profiler):
    paths = {"napper": [OWN + "nap", "java.lang.Thread.sleep"],
             "holder": [OWN + "holdLock", OWN + "sleepInNative",
                        "Java_example_Workload_sleepInNative"],
             "blocked": [OWN + "wantLock"]}
    for profile in profiler.profile("threads"), profiler.profile("wall", seconds=0.3):
        for thread, path in paths.items():
            samples = profile.select(thread=thread, where=is_sampled)
            assert samples and all(is_whole(sample) and sample.has(*WORK[:-1], *path)
                                   for sample in samples), profile.describe(thread=thread)
        check_calls(profile)


def test_every_kind_of_frame(launch, jdk):
    host = launch.run(*workload(jdk), flags=FAST)
    host.wait_for_output("warm", 120)
    check_work(host)
    check_sleepers(host)
    check_calls(history(host))


@pytest.mark.embedded_only("it starts no profiler of its own")
@pytest.mark.slow
def test_attached(launch, jdk):
    target = launch.plain(*workload(jdk))
    target.wait_for_output("warm", 120)
    profiler = attach(launch, target.pid, *FAST)
    check_sleepers(profiler)
    check_work(profiler)


def test_heap_and_locks(launch, jdk):
    host = launch.run(*workload(jdk), flags=["--heap", "--locks"], env={"CONTEND": "1"})
    for route in "allocs", "block":
        wait_until(lambda: host.profile(route).select(*WORK, OWN + "inNative",
                                                      "Java_example_Workload_inNative"),
                   f"Java's frames in {route}", timeout=120)
        check_calls(host.profile(route))


@pytest.mark.slow
@pytest.mark.embedded_only("the placement changes nothing here")
@pytest.mark.parametrize("options", [
    "-Xint", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC -XX:-UsePerfData",
    "-XX:+UnlockExperimentalVMOptions -XX:+UseZGC",
    "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints -XX:+PreserveFramePointer"])
def test_other_flags(launch, jdk, options):
    host = launch.run(*workload(jdk, options.split()), flags=FAST)
    profile = gather(host, 1500, OWN + "work")
    assert whole_share(profile, thread="worker") >= 0.95, describe_broken(profile, thread="worker")
    check_calls(profile)


def check_payloads(profile):
    """Returns the time in payloads whose names are known."""
    named = 0
    for sample in profile.samples:
        text = ";".join(sample.stack)
        payloads = set(re.findall(r"Payload(\d)\.(?:applyAsLong|mix)", text))
        callers = set(re.findall(r"Churn\.via(\d)", text))
        assert len(payloads | callers) <= 1, sample.stack
        named += sample.value if payloads and callers else 0
    return named


@pytest.fixture
def supervisor():
    with Launcher(SUPERVISED) as launcher:
        yield launcher


@pytest.mark.parametrize("calls", [20, 2000], ids=["interpreted", "compiled"])
def test_unloaded_classes_lend_no_names(supervisor, jdk, calls):
    """While the gatherer is stopped, other classes take the memory that its samples point to."""
    host = supervisor.run(*java(jdk, "Churn", 600, calls), flags=FAST)
    wait_until(lambda: check_payloads(history(host)) > 0, "samples in payloads", timeout=120)
    for _ in range(3):
        os.kill(host.gatherer_pid, signal.SIGSTOP)
        began = host.cpu_seconds()
        wait_until(lambda: host.cpu_seconds() > began + 0.25, "more classes", timeout=120)
        os.kill(host.gatherer_pid, signal.SIGCONT)
        host.profile(seconds=0.05)
    profile = history(host)
    check_payloads(profile)
    assert profile.select(MISSING) or profile.select("[unknown Java code]"), profile.describe()


@pytest.mark.slow
@pytest.mark.parametrize("calls,options", [
    (100, ""), (20000, ""),
    (20000, "-XX:ReservedCodeCacheSize=4m -Xlog:disable -XX:-PrintWarnings")],
    ids=["interpreted", "compiled", "small-code-cache"])
@pytest.mark.timeout(STRESS_TIMEOUT)
def test_collection_stress(launch, jdk, calls, options):
    expected = run(*java(jdk, "Churn", 0, calls)).stdout
    host = launch.run(*java(jdk, "Churn", int(STRESS_SECONDS), calls, options=options.split()),
                      flags=HIGHEST_RATE)
    named, tally = 0, Tally()
    while not host.stdout and host.popen.poll() is None:
        tally.add(profile := host.profile(seconds=2))
        named += check_payloads(profile)
    print(tally)
    assert (host.wait(), host.stdout) == (0, expected)
    assert named > 0


@pytest.mark.slow
@pytest.mark.parametrize("version", [21, 25])
def test_virtual_threads(launch, version):
    """Frames that a yield has left in the heap are missing, and are said to be."""
    host = launch.run(*java(find_jdk(version), "Virtual"), flags=FAST)
    profile = gather(host, 2000, "example.Virtual.descend")
    carried = ("start_thread", "java.util.concurrent.ForkJoinWorkerThread.run",
               "jdk.internal.vm.Continuation.enterSpecial", "java.lang.VirtualThread.run")
    steady = profile.total("example.Virtual.steady")
    assert profile.total(*carried, "example.Virtual.steady") > 0.95 * steady, profile.describe()
    for sample in profile.select("example.Virtual.descend"):
        assert sample.stack[0] == MISSING or sample.has(*carried, "example.Virtual.yielding"), (
            sample.stack)


def leaf_methods(samples):
    """Flight Recorder leaves out time in the VM, and gives an intrinsic's to its caller."""
    counts = collections.Counter()
    for sample in samples:
        last = max(i for i, frame in enumerate(sample.frames) if frame.filename.endswith(".java"))
        if not any(frame.mapping and "libjvm" in frame.mapping.filename
                   for frame in sample.frames[last:]):
            counts[sample.stack[last]] += sample.values["samples"]
    return counts


def recorded_leaf_methods(jdk, recording):
    text = run(jdk / "bin/jfr", "print", "--json", "--events", "jdk.ExecutionSample", recording,
               timeout=300).stdout
    methods = (event["values"]["stackTrace"]["frames"][0]["method"]
               for event in json.loads(text)["recording"]["events"]
               if event["values"]["sampledThread"]["javaName"] == "main")
    return collections.Counter(f"{method['type']['name'].replace('/', '.')}.{method['name']}"
                               for method in methods)


@pytest.mark.slow
@pytest.mark.embedded_only("the placement changes nothing here")
def test_agrees_with_flight_recorder(launch, jdk, workdir):
    host = launch.run(*java(jdk, "Mix"), flags=FAST)
    host.wait_for_output("warm", 120)
    recording = workdir / "mix.jfr"
    run(jdk / "bin/jcmd", host.pid, "JFR.start", "settings=profile", f"filename={recording}",
        timeout=300)
    since = int(gather(host, 100, "example.Mix.main").start_seconds)
    began = host.cpu_seconds()
    wait_until(lambda: host.cpu_seconds() > began + 8, "enough samples", timeout=400)
    ours = leaf_methods(history(host, since).select("example.Mix.main"))
    host.send("end")
    assert host.wait(120) == 0
    theirs = recorded_leaf_methods(jdk, recording)
    our_count, their_count = sum(ours.values()), sum(theirs.values())
    for name in dict(ours.most_common(5) + theirs.most_common(5)):
        mine, recorded = ours[name] / our_count, theirs[name] / their_count
        mean = (mine + recorded) / 2
        # Under a CPU timer, one tick gives several samples the same stack.
        error = math.sqrt(mean * (1 - mean) * (4 / our_count + 1 / their_count))
        print(f"{name}: {mine:.3f} of {our_count} against {recorded:.3f} of {their_count}")
        assert abs(mine - recorded) < 4.5 * error, (name, ours, theirs)


def classes_in(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.class")}


def check_javac(launch, jdk, workdir, arguments):
    """Its classes must be the same as without the profiler."""
    host = launch.run(*java(jdk, "Compile", "-d", workdir / "profiled", *arguments), flags=FAST)
    host.wait_for_output("status 0", 500)
    profile = history(host, "-10m")
    run(jdk / "bin/javac", "-d", workdir / "plain", *arguments, timeout=500)
    assert classes_in(workdir / "profiled") == classes_in(workdir / "plain") != {}
    assert whole_share(profile, thread="java") >= 0.95, describe_broken(profile, thread="java")
    assert profile.select("example.Compile.main", "com.sun.tools.javac.comp.Attr.attribTree")


@pytest.mark.slow
def test_javac(launch, jdk, workdir):
    check_javac(launch, jdk, workdir, [SOURCES / "Mix.java"])


@pytest.mark.slow
@pytest.mark.embedded_only("the placement changes nothing here")
@pytest.mark.timeout(STRESS_TIMEOUT)
def test_javac_on_java_util(launch, jdk, workdir):
    if not (jdk / "lib/src.zip").exists():
        pytest.skip(f"{jdk} has no sources")
    with zipfile.ZipFile(jdk / "lib/src.zip") as archive:
        sources = [archive.extract(name, workdir) for name in archive.namelist()
                   if re.fullmatch(r"java\.base/java/util/(concurrent/|stream/)?\w+\.java", name)]
    arguments = ["-nowarn", "--patch-module", f"java.base={workdir / 'java.base'}", *sources]
    check_javac(launch, jdk, workdir, arguments)
    for profiled in repeated_runs(workdir, jdk / "bin/javac", "-d", "again", *arguments):
        assert profiled.returncode == 0, profiled.stderr
        assert classes_in(workdir / "again") == classes_in(workdir / "plain")
        shutil.rmtree(workdir / "again")


@pytest.mark.embedded_only("the placement changes nothing here")
def test_unknown_version_gets_a_comment(launch):
    host = launch.run(build(SOURCES / "future_jvm.c", "-rdynamic"), flags=FAST)
    profile = gather(host, 10, "main")
    assert any("runs HotSpot 99, so only its native frames" in comment
               for comment in profile.comments), profile.comments
    assert profile.whole_share() > 0.99
