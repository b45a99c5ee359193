"""The heap profile of Python's objects, and that Python behaves as it does without it."""

import os
import re

import pytest

from harness import ROOT, build, run
from harness.runtimes import PYTHON_VERSIONS, find_program

pytestmark = pytest.mark.both_placements

OBJECTS = ROOT / "tests/programs/heap/objects.py"
# At a rate of 1, starting Python would take a stack for each of its objects.
SAMPLED = ["--heap", "--heap-rate", "512"]
# Prints what Python can tell of its allocator.
INTROSPECTION = """
import ctypes, sys
name = ctypes.pythonapi._PyMem_GetCurrentAllocatorName
name.restype = ctypes.c_char_p
def describe():
    print(name(), sys.getallocatedblocks() > 1000, file=sys.stderr, flush=True)
    sys._debugmallocstats()
describe()
import tracemalloc
tracemalloc.start()
describe()
tracemalloc.stop()
describe()
"""


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


@pytest.fixture(params=[PYTHON_VERSIONS[0], *slow(*PYTHON_VERSIONS[1:-1]), PYTHON_VERSIONS[-1]])
def python(request):
    return find_program(f"python{request.param}")


def setting(python, expression):
    return run(python, "-c", f"from sysconfig import *; print({expression})").stdout.strip()


def environment(python, allocator):
    env = {"PYTHONMALLOC": allocator}
    if run(python, "-S", "-c", "", env=env, check=False).returncode != 0:
        pytest.skip(f"this Python has no {allocator}")
    return env


def assert_kept_and_released(host, function, overhead=0):
    """The standard error is under 3%."""
    truth = host.order(function)
    profile = host.profile("heap")
    assert 0.85 * truth < profile.total(function) < (1.15 + overhead) * truth, profile.describe()
    host.order("release")
    assert host.profile("heap").total(function) < 0.02 * truth
    assert not any("not followed;" in comment for comment in profile.comments)


@pytest.mark.always_both(python=PYTHON_VERSIONS[0], allocator="")
@pytest.mark.parametrize("allocator", ["", *slow("pymalloc", "debug", "malloc", "mimalloc")])
def test_objects_count_once(launch, python, allocator):
    host = launch.run(python, "-S", OBJECTS, flags=SAMPLED, env=environment(python, allocator))
    for function in "keep_small", "keep_large", "keep_grown":
        assert_kept_and_released(host, function, overhead=0.25 * (allocator == "debug"))
    allocated = host.profile("allocs").total("keep_large")
    assert allocated == pytest.approx(100 * 10_033, rel=0.05)


@pytest.mark.slow
def test_tracemalloc_and_subinterpreters(launch, python):
    host = launch.run(python, "-S", OBJECTS, flags=SAMPLED)
    host.order("start_tracemalloc")
    truth = host.order("keep_small")
    assert host.order("stop_tracemalloc") == pytest.approx(truth, rel=0.05)
    assert host.profile("heap").total("keep_small") == pytest.approx(truth, rel=0.15)
    host.order("release")
    host.order("use_subinterpreter")
    assert host.profile("allocs").total("use_subinterpreter", bytes=144) > 0.8 * truth
    assert_kept_and_released(host, "keep_small")


@pytest.mark.embedded_only("the gatherer has no part in it")
@pytest.mark.parametrize("allocator", ["", "debug", *slow("malloc", "mimalloc", "mimalloc_debug")])
def test_python_describes_its_allocator_as_before(launch, python, allocator):
    def outline(process):
        assert process.wait() == 0, process.describe()
        lines = (re.sub(r"[\d,\s]+", " ", line).strip() for line in process.stderr.splitlines())
        return [line for line in lines if line and not line.startswith("pprofd:")]

    command, env = [python, "-S", "-c", INTROSPECTION], environment(python, allocator)
    profiled = launch.run(*command, flags=["--heap"], env=env, wait=False)
    assert outline(profiled) == outline(launch.plain(*command, env=env))


def test_python_that_prints_statistics_is_left_alone_and_explained(launch):
    host = launch.run(find_program("python3"), "-S", OBJECTS, flags=["--heap"],
                      env={"PYTHONMALLOCSTATS": "1"})
    host.order("keep_small")
    assert "Small block threshold" in host.stderr
    assert any("PYTHONMALLOC=malloc" in comment for comment in host.profile("heap").comments)


@pytest.mark.parametrize("way", ["loaded", *slow("linked")])
def test_shared_library_that_is_initialized_again(launch, python, way):
    library = setting(python, "get_config_var('LIBDIR') + '/libpython' + get_python_version()")
    library += ".so.1.0"
    if not os.path.exists(library):
        pytest.skip("this Python has no shared library")
    linking = ["-Wl,--no-as-needed", library, f"-Wl,-rpath,{os.path.dirname(library)}"]
    host = launch.run(build("heap/embed.c", *linking * (way == "linked")), library,
                      flags=["--heap", "--heap-rate", "4k"],
                      env={"PYTHONHOME": setting(python, "get_config_var('prefix')")})
    for turn in range(3):
        host.order("initialize")
        truth = 256 * host.order("keep_objects 20000")
        kept = host.profile("heap").total("keep_objects", bytes=256)
        assert kept == pytest.approx(truth, rel=0.15)
        assert host.order("finalize") == 0
        assert host.profile("heap").total("keep_objects", bytes=256) < 0.01 * truth
        if turn == 1:
            assert host.order("unload") == 0
