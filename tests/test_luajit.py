"""Native stacks through LuaJIT's traces, which keep no frame pointer and have no unwind table."""

import platform
import re
from pathlib import Path

import pytest

from harness import PPROFD, Profile, build, free_port, run, wait_until
from harness.process import needs_perf_events
from harness.runtimes import PROGRAMS, find_program, find_version, history
from harness.stress import (HIGHEST_RATE, STRESS_SECONDS, STRESS_TIMEOUT, profile_order,
                            repeated_runs)

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is stepped on x86-64")
slow = pytest.mark.slow
versions = pytest.mark.parametrize("version", ["debian", pytest.param("luajit2.1", marks=slow)])

SCRIPT = PROGRAMS / "luajit/workload.lua"
LINES = {text.partition("-- line: ")[2]: number
         for number, text in enumerate(SCRIPT.read_text().splitlines(), 1)}
HZ = ["--hz", 500]
WORKS = ["loop", "spills", "exits", "coroutines", "garbage", "callback"]


def luajit(version):
    return find_program("luajit") if version == "debian" else find_version(version, "luajit")


def trace_at(name):
    return f"TRACE workload.lua:{LINES[name]}"


def is_in_trace(sample):
    return any(name.startswith(("TRACE ", "[LuaJIT trace]")) for name in sample.stack)


def check_whole(profile, share=0.95):
    summary = profile.describe(where=lambda sample: not sample.whole)
    print(f"{profile.whole_share():.4f} whole", summary)
    assert profile.whole_share() > share, summary
    traced = profile.select(where=is_in_trace)
    assert traced, profile.describe()
    assert [sample.stack for sample in traced if not sample.has("__libc_start_main", "lua_pcall")
            and not sample.stack[0].startswith("[")] == []


def profile_of(profiler, program, *works):
    for work in works:
        program.order(f"{work} 250")
    return history(profiler)


@pytest.mark.both_placements
@pytest.mark.always_both(work="spills")
@versions
@pytest.mark.parametrize("work", WORKS)
def test_stacks_are_whole(launch, version, work):
    host = launch.run(luajit(version), SCRIPT, flags=HZ)
    profile = profile_of(host, host, work)
    check_whole(profile)
    assert not any("generated code" in comment for comment in profile.comments)
    if work == "callback":
        in_qsort = profile.total(where=lambda sample: is_in_trace(sample) and
                                 any("qsort" in name for name in sample.stack))
        assert in_qsort > 0.9 * profile.total(where=is_in_trace), profile.describe()


@versions
def test_traces_have_the_places_that_luajit_gives(launch, version):
    host = launch.run(luajit(version), SCRIPT, flags=HZ, env={"LIST_TRACES": "1"})
    host.order("loop 100")
    wait_until(lambda: host.order("loop 100") == 0 and history(host).select(trace_at("loop")))
    frames = {frame for sample in profile_of(host, host, *WORKS[1:4]).samples
              for frame in sample.frames if frame.name.startswith("TRACE workload")}
    assert {frame.name for frame in frames} <= {
        f"TRACE {place}" for place in re.findall(r"trace at (.*)", host.stdout)}
    assert {(frame.filename, frame.line) for frame in frames if frame.name == trace_at("spills")} \
        == {(str(SCRIPT), LINES["spills"])}


@needs_perf_events
@versions
def test_attached(launch, version):
    program = launch.plain(luajit(version), SCRIPT)
    program.order("loop 10")
    address = f"127.0.0.1:{free_port()}"
    profiler = launch.plain(PPROFD, "attach", "--listen", address, *HZ, program.pid,
                            address=address)
    profiler.wait_for_port()
    profile = profile_of(profiler, program, "loop", "spills", "exits")
    check_whole(profile)
    assert profile.select(trace_at("spills")), profile.describe()


@versions
def test_library_that_is_loaded_later(launch, version):
    library = "libluajit-5.1.so.2"
    if version != "debian":
        library = Path(luajit(version)).parents[1] / "lib" / library
    host = launch.run(build("runtimes/luajit/embed.c"), library, SCRIPT, flags=HZ)
    profile = profile_of(host, host, "spills", "exits")
    check_whole(profile)
    assert profile.select("main", "lua_pcall", where=is_in_trace), profile.describe()


@pytest.mark.both_placements
@versions
def test_sleep_and_allocation_in_a_trace(launch, version):
    host = launch.run(luajit(version), SCRIPT, flags=["--heap"])
    host.order("allocate")
    heap = host.profile("heap")
    assert heap.total("lua_pcall", where=is_in_trace) >= 1 << 25, heap.describe()
    host.send("doze 60000")
    wait_until(lambda: host.profile("threads").select("__libc_start_main", "lua_pcall", "usleep",
                                                      where=is_in_trace))


@versions
def test_flush_gives_no_trace_the_name_of_another(launch, version):
    host = launch.run(luajit(version), SCRIPT, flags=HZ)
    host.order("flushes 700")
    wait_until(lambda: host.order("flushes 300") == 0 and history(host).select(where=is_in_trace))
    profile = history(host)
    callers = {name for sample in profile.samples if any("cbrt" in name for name in sample.stack)
               for name in sample.stack if name.startswith("TRACE ")}
    print(profile.describe())
    assert callers <= {trace_at("with_c")}


@slow
@pytest.mark.both_placements
@pytest.mark.timeout(STRESS_TIMEOUT)
@versions
def test_collection_stress(launch, version):
    host = launch.run(luajit(version), SCRIPT, flags=HIGHEST_RATE)
    assert profile_order(host, f"stress {STRESS_SECONDS:.0f}").share("whole") > 0.95
    assert host.stdout == f"done {host.pid} 0\n"
    host.popen.stdin.close()
    assert host.wait() == 0


@slow
@pytest.mark.timeout(STRESS_TIMEOUT)
def test_luacheck(workdir):
    """The linter reads its own sources."""
    command = [luajit("debian"), find_program("luacheck"), "/usr/share/lua/5.1/luacheck"]
    plain = run(*command, cwd=workdir, check=False, timeout=400)
    assert "Total: " in plain.stdout, plain.stderr
    for profiled in repeated_runs(workdir, *command):
        assert (profiled.returncode, profiled.stdout) == (plain.returncode, plain.stdout)
    check_whole(Profile((workdir / "stress.pb.gz").read_bytes(), full=True))
