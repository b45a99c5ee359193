"""pprofd_freeze, pprofd_thaw and pprofd_backtrace."""

import bisect
import functools
import itertools
from pathlib import Path

import pytest

from harness import LOCAL, build, machine, run, wait_until
from harness.linking import LINK_FLAGS
from harness.scenarios import EXPECTED, STUB, SYSTEM, build_scenarios, check_stack, is_cut_short

pytestmark = pytest.mark.both_placements


@pytest.fixture
def freezer(launch):
    return launch.preload(build("freezer.c", *LINK_FLAGS, "-ldl"))


@pytest.mark.always_both
@pytest.mark.parametrize("case", ["stands_still", "refuses", "forgotten_thaw", "no_answer",
                                  "ending_threads", "each_other", "across_stops", "in_child"])
def test_contract(freezer, case):
    """The program holds the assertions."""
    assert freezer.order(case) == 0


def test_dump_spares_a_thread_that_collects_signals(freezer):
    assert freezer.order("dump_spares_signalfd") == 0


@pytest.mark.parametrize("count", [400 if machine.emulated else 1000,
                                   pytest.param(100_000, marks=pytest.mark.slow)])
def test_threads_that_are_busy_in_malloc_and_dlopen(freezer, count):
    backtraces = count // 20
    assert freezer.order(f"storm {count}", timeout=600) <= backtraces // 10
    freezer.profile(seconds=0.1)


@functools.cache
def functions_of(path):
    listing = run("nm", "-nS", "--defined-only", path, on=LOCAL).stdout
    rows = (line.split() for line in listing.splitlines())
    thumb_bit = machine.processor == "armv7l"
    return [(int(row[0], 16) & ~int(thumb_bit), int(row[1], 16), row[3])
            for row in rows if len(row) == 4]


def name_of(place, is_return_address):
    """Names an address with nm, independently of the profiler."""
    path, offset = place.rsplit(":", 1)
    if path in ("null", "gone"):
        return "[truncated]" if path == "null" else path
    if Path(path).name.startswith(("libc.so", "ld-linux", "linux-vdso")):
        return SYSTEM
    address = int(offset, 16) - is_return_address
    functions = functions_of(path)
    start, size, name = functions[bisect.bisect(functions, (address + 1,)) - 1]
    return name if start <= address < start + size else STUB


def outline(places):
    names = []
    for place in places:
        # What a signal interrupted is an instruction, not a return address.
        after_signal = names[-2:] == ["handler", SYSTEM]
        if "libpprofd" not in place:
            names.append(name_of(place, bool(names) and not after_signal))
    return tuple(name for key, group in itertools.groupby(reversed(names))
                 for name in ([key] if key == SYSTEM else group))


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_scenario(launch, flag, name):
    host = launch.preload(build_scenarios("unwind/frozen.c", flag, *LINK_FLAGS), name)
    leaves = {stack[-1] for stack in EXPECTED[name]}
    rounds, seen = itertools.count(), set()

    def has_shown_every_stack():
        host.send("")
        places = host.wait_for_output(f"stack {next(rounds)} (.*)\n")[1].split()
        stack = outline(places)
        at_bottom = "vdso" in places[0] if name == "vdso" else stack[-1] in leaves
        # The program names a library's frames later, when another may be in its place.
        same_library = "gone" not in stack and len(
            {frame[:9] for frame in stack if frame.startswith("library_")}) <= 1
        # dlclose waits only so long for a collector that has yet to see the library.
        missed = name == "unloaded" and is_cut_short(name, stack)
        if at_bottom and same_library and not missed:
            seen.add(check_stack(name, stack))
        return seen == EXPECTED[name]

    wait_until(has_shown_every_stack, "the scenario's stacks")
