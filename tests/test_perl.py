"""Perl's frames."""

import ctypes.util

import pytest

from harness import Profile, PPROFD, run, wait_until
from harness.attach import attach
from harness.process import needs_perf_events
from harness.runtimes import PROGRAMS, find_program, gather
from harness.scripts import (STRESS_SECONDS, assert_in_order, check_layout, check_stress,
                             complete_share, find_interpreter, is_complete, line_of, named_lines,
                             versions)

pytestmark = pytest.mark.both_placements

WORKLOAD = PROGRAMS / "perl/workload.pl"
MAIN = str(WORKLOAD)
LINES = named_lines(WORKLOAD)
LOOP = "Perl_runops_standard"
INNER = ("main::inner", "Shape::área")
SANDWICH = ("main::sandwich", LOOP, "(sort block)", "main::compare", LOOP,
            f"main::__ANON__[workload.pl:{LINES['compare']}]", *INNER)
NAPPING = ("main::napping", LOOP, f"main::__ANON__[workload.pl:{LINES['napping']}]")


@pytest.fixture(params=versions("5.44"))
def perl(request):
    return find_interpreter("perl", request.param)


@pytest.fixture
def start(launch, perl):
    def start(scenario, *flags):
        host = launch.run(perl, WORKLOAD, scenario, flags=["--hz", 1000, *flags])
        host.wait_for_output("ready")
        return host

    return start


def test_layout(perl):
    library = run(perl, "-MConfig", "-e", "print $Config{archlibexp}").stdout
    check_layout("runtimes/perl/layouts.c", f"-I{library}/CORE", at_least=60)


@pytest.mark.always_both(perl="system")
def test_perl_calls_c_calls_perl(start):
    profile = gather(start("sandwich"), 500, *SANDWICH)
    assert_in_order(profile, "perl_run", LOOP, MAIN, *SANDWICH, share=0.95)
    for sample in profile.select(*SANDWICH):
        assert [line_of(sample, name) for name in (MAIN, *SANDWICH[:4:3], INNER[0])] == [
            LINES[name] for name in ("main", "sandwich", "compare", "inner")]
        assert {frame.filename for frame in sample.frames if "::" in frame.name} == {MAIN}
    heavy, light = (profile.total(*INNER, where=lambda sample: line_of(sample, INNER[1]) == line)
                    for line in (LINES["heavy"], LINES["light"]))
    assert heavy + light > 0.9 * profile.total(*INNER)
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.15)


@pytest.mark.parametrize("scenario, order", [
    ("helper", ("Perl_regexec_flags",)),
    ("catching", (LOOP, "main::after_eval", LOOP, LOOP, *INNER)),
    ("overloading", ("Perl_amagic_call", LOOP,
                     f"Shape::__ANON__[workload.pl:{LINES['overload']}]", INNER[1])),
    ("destructors", ("Perl_call_sv", LOOP, "Guard::DESTROY", *INNER)),
    ("regexes", ("Perl_regexec_flags", LOOP, "(regex block)", *INNER)),
    ("deferring", ("Perl_leave_scope", LOOP, "(defer block)", "lexical", *INNER)),
    ("importing", ("Outer.pm", "Perl_call_list", LOOP, "main::BEGIN", "Inner.pm", *INNER)),
    ("deep", (*["main::descend"] * 521, *SANDWICH)),
], ids=lambda value: value if isinstance(value, str) else "")
def test_call_order(start, scenario, order):
    profile = gather(start(scenario), 150, order[-1])
    assert_in_order(profile, LOOP, MAIN, f"main::{scenario}", *order, share=0.7)


def test_deeper_stack_keeps_its_leaf_end(start):
    profile = gather(start("too_deep"), 100, *INNER)
    order = ("[truncated]", *["main::descend"] * 600)
    assert profile.total(*order, *INNER) == profile.total(*INNER) > 0, profile.describe()
    # A sample that meets new code while the rings are full keeps only its first native frames.
    assert profile.total(*order, *SANDWICH) > 0.9 * profile.total(*INNER), profile.describe()


def test_evals_are_named_though_freed(start):
    profile = gather(start("evals"), 150, *INNER)
    assert_in_order(profile, "main::evals", *INNER, share=0.8)
    for sample in profile.select(*INNER, where=is_complete):
        frame = sample.frames[sample.stack.index(INNER[0]) - 1]
        assert frame.name.startswith("(eval ") and (frame.filename, frame.line) == (frame.name, 3)


@pytest.mark.parametrize("scenario, prefix", [("short_lived", ""), ("renaming", "main::")])
def test_freed_subs_keep_their_own_names(start, scenario, prefix):
    profile = gather(start(scenario), 200, *INNER)
    for kind in ["even", "odd"]:
        caller = f"main::call_{kind}"
        stacks = profile.stacks(caller, *INNER, where=is_complete)
        assert {stack[stack.index(caller) + 1] for stack in stacks} == {prefix + kind}
        assert stacks.total() > 0.9 * profile.total(caller, *INNER), profile.describe()


def test_each_thread_has_its_own_frames(start):
    host = start("threaded")
    wait_until(lambda: host.profile(seconds=0.05).select("main::helper"))
    profile = gather(host, 300, "main::worker")
    for order in [("Perl_call_sv", LOOP, "main::worker", *SANDWICH),
                  ("perl_run", LOOP, MAIN, "main::threaded", "main::helper")]:
        assert profile.total(*order) > 0.9 * profile.total(order[0]) > 0, profile.describe()
    assert not profile.select(MAIN, "main::worker")
    assert line_of(wait_until(lambda: host.profile("threads").select(*NAPPING))[0],
                   NAPPING[0]) == LINES["napping"]
    wait_until(lambda: host.profile("wall", seconds=0.2).select(*NAPPING))


def test_shared_variables_and_their_locks(start):
    """threads::shared switches to an interpreter of its own, in which no Perl code runs."""
    host = start("contended", "--locks")
    assert_in_order(gather(host, 200, "Perl_call_sv", "main::sharing"), LOOP, "main::sharing")
    wait_until(lambda: host.profile("block").select("main::sharing", "Thread::Queue::dequeue"))


def test_heap(start):
    host = start("allocating", "--heap")
    wait_until(lambda: host.profile("allocs").select(
        MAIN, "main::allocating",
        where=lambda sample: line_of(sample, "main::allocating") == LINES["allocating"]))


def test_forked_child(start):
    host = start("forked")
    wait_until(lambda: host.profile(seconds=0.3).select(
        "main::forked", *SANDWICH, where=lambda sample: sample.labels["pid"] != host.pid))


def test_loaded_later_by_another_interpreter(launch):
    library = ctypes.util.find_library("perl") or pytest.skip("there is no shared libperl")
    host = launch.run(find_program("python3"), PROGRAMS / "perl/embed.py", library,
                      flags=["--hz", 1000])
    order = ("<module>", "run_perl", "perl_run", LOOP, "-e", "main::embedded")
    assert_in_order(gather(host, 100, *order), *order)


def test_script_that_has_ended(perl, tmp_path):
    run(PPROFD, "run", "--hz", 1000, "--output", tmp_path / "profile", "--", perl, "-e",
        "sub brief { $sum += $_ for 1 .. 3e6 } brief(); kill 'KILL', $$", check=False)
    profile = Profile((tmp_path / "profile").read_bytes())
    assert complete_share(profile, "-e", "main::brief") > 0.7, profile.describe()


@needs_perf_events
@pytest.mark.embedded_only("it is attached")
def test_attached(launch, perl):
    host = launch.plain(perl, WORKLOAD, "threaded")
    host.wait_for_output("ready")
    profiler = attach(launch, host.pid)
    wait_until(lambda: profiler.profile("threads").select(*NAPPING))
    for order in [("main::worker", *SANDWICH), (MAIN, "main::helper")]:
        wait_until(lambda: profiler.profile(seconds=0.3).select(LOOP, *order))


@pytest.mark.slow
@pytest.mark.timeout(STRESS_SECONDS + 300)
def test_stress(launch, perl):
    check_stress(launch, [perl, WORKLOAD, "mixture"], "main::mixture")


@pytest.mark.slow
@pytest.mark.timeout(STRESS_SECONDS + 300)
def test_perltidy_and_pod2man(launch, perl):
    command = [perl, "-I/usr/share/perl5"]
    if run(*command, "-MPerl::Tidy", "-e1", check=False).returncode != 0:
        pytest.skip("perltidy is missing")
    check_stress(launch, [*command, PROGRAMS / "perl/tidy.pl"], "Perl::Tidy::")
