"""Ruby's frames, in each version that the tracer knows."""

import collections
import re
import shutil
import time
from pathlib import Path

import pytest

from harness import PPROFD, Profile, build, run, wait_until
from harness.attach import attach
from harness.process import needs_perf_events
from harness.runtimes import PROGRAMS, RUBY_VERSIONS, find_ruby, gather, history
from harness.scripts import (STRESS_SECONDS, check_ended_threads, check_stress, complete_share,
                             is_complete, named_lines)

pytestmark = pytest.mark.both_placements

WORKLOAD = PROGRAMS / "ruby/workload.rb"
LINES = named_lines(WORKLOAD)
JIT = "[Ruby JIT code]"
AREA = "Geometry::Shape#área"
RANK = ("Object#sandwich", "Report#rank", "Array#each", "block in Report#rank",
        "Enumerable#sort_by", "block (2 levels) in Report#rank", "Report#key")
# Each block runs in a loop of its own, which the C method's function enters.
INTERLEAVED = ("Report#rank", "Array#each", "rb_ary_each", "block in Report#rank",
               "Enumerable#sort_by", "rb_block_call", "rb_ary_each",
               "block (2 levels) in Report#rank")

Ruby = collections.namedtuple("Ruby", "program version")
debian_only = pytest.mark.parametrize("ruby", RUBY_VERSIONS[:1], indirect=True)


@pytest.fixture(params=[RUBY_VERSIONS[0], *(pytest.param(version, marks=pytest.mark.slow)
                                            for version in RUBY_VERSIONS[1:])])
def ruby(request):
    return Ruby(find_ruby(request.param), request.param)


@pytest.fixture
def start(launch, ruby):
    def start(scenario, *options, flags=("--hz", 1000), **more):
        host = launch.run(ruby.program, *options, WORKLOAD, scenario, flags=list(flags), **more)
        host.wait_for_output("ready")
        return host

    return start


def evaluate(ruby, expression):
    return run(ruby.program, "-e", f"puts({expression})").stdout.strip()


def own_frames(sample):
    return [frame for frame in sample.frames if frame.filename == str(WORKLOAD)]


def is_ruby(frame):
    return not (frame.mapping and frame.mapping.filename.startswith("/")) and frame.name[0] != "["


def our_layout(ruby):
    program = build("runtimes/ruby/layouts.c")
    page, *lines = run(program, *ruby.version.split(".")).stdout.splitlines()
    return page.split()[1:], {line.split(" ", 1)[1]: line.split()[0] for line in lines}


def c_expression(what):
    type, member = re.fullmatch(r"((?:struct )?\S+) ?(\S*)", what).groups()
    if type.startswith("VM_"):
        return type
    return f"__builtin_offsetof({type}, {member})" if member else f"sizeof({type})"


@pytest.mark.slow
def test_layout(ruby, workdir):
    """Up to 3.2 Ruby installs its inner headers for MJIT, and then RJIT has their contents."""
    _, ours = our_layout(ruby)
    assert len(ours) > 30
    if ruby.version >= "4":
        pytest.skip("Ruby 4 does not describe itself; test_agrees_with_backtrace covers it")
    if ruby.version >= "3.3":
        theirs = run(ruby.program, "--rjit-disable", PROGRAMS / "ruby/layouts.rb", *ours)
        assert dict(zip(ours, theirs.stdout.split())) == ours
        return
    include = Path(evaluate(ruby, 'RbConfig::CONFIG["rubyarchhdrdir"]'))
    (workdir / "check.c").write_text("".join(
        f'_Static_assert({c_expression(what)} == {value}, "{what}");\n'
        for what, value in ours.items()))
    run("gcc", "-w", "-fsyntax-only", "-include", next(include.glob("rb_mjit_min_header-*.h")),
        workdir / "check.c")


def test_layout_of_pages(ruby):
    page, _ = our_layout(ruby)
    assert run(ruby.program, PROGRAMS / "ruby/pages.rb", *page).stdout.splitlines() == [
        "[[1, 1], [1, 0]]", "0"]


BACKTRACE = [
    "block in <main>", "Outer::Inner.start", "Outer::Inner#original", "Outer::Mixin#mixed",
    "Array#map", "block in Outer::Mixin#mixed", "Enumerable#sort_by", "Array#each",
    "block (2 levels) in Outer::Mixin#mixed", "Outer::Inner#rescuing",
    "Outer::Inner#a_method_whose_name_is_too_long_to_be_kept_within_its_string",
    "block in <class:Inner>", "nameless", "Outer.tool", "Thread::Mutex#synchronize",
    "block in Outer.tool", "alone", "Tall#+", "Object#last", "Kernel#eval", "Object#last",
    "Kernel#sleep"]


def test_agrees_with_backtrace(launch, ruby):
    host = launch.run(ruby.program, PROGRAMS / "ruby/backtrace.rb")
    host.wait_for_output("ready")
    theirs = [line.split("\t")[1:] for line in host.stdout.splitlines() if line.startswith("at\t")]
    for index, (label, *_) in enumerate(theirs):
        if label.startswith("rescue in "):  # before 3.4, beside the method's own frame
            theirs[index - 1:index + 1] = [theirs[index]]
    if ruby.version >= "3.4":
        assert [label for label, _, _ in theirs] == BACKTRACE
    sample, = wait_until(lambda: host.profile("threads").select("block in <main>"))
    ours = [frame for frame in sample.frames if is_ruby(frame)]
    assert [frame.name for frame in ours] == BACKTRACE
    assert len(theirs) == len(ours) and sample.whole, sample.stack
    # Ruby gives its own methods their callers' files and lines.
    places = [((frame.filename, frame.line), (file, int(line)))
              for frame, (_, file, line) in zip(ours, theirs)
              if frame.filename and not frame.filename.startswith("<internal:")]
    assert len(places) >= 16
    assert [place for place, _ in places] == [place for _, place in places]


@pytest.mark.always_both(ruby=RUBY_VERSIONS[0])
def test_blocks_interleave_with_c(start):
    profile = gather(start("sandwich"), 600, *RANK)
    print(f"whole and named: {complete_share(profile, '<main>', 'Object#sandwich'):.4f}")
    assert complete_share(profile, "ruby_run_node", "<main>", *RANK) >= 0.95, profile.describe()
    for sample in profile.select(*RANK, "Checked#check", where=is_complete):
        assert sample.has(*INTERLEAVED), sample.stack
        lines = {frame.name: frame.line for frame in own_frames(sample)}
        assert [lines[name] for name in ("Report#rank", "block in Report#rank", "Report#key")] == [
            LINES["each"], LINES["sort_by"], LINES["key"]]
    # The interpreter's time is that of the Ruby method, and not of a C function below it.
    assert profile.total(where=lambda sample: sample.stack[-1] == AREA) > 0.5 * profile.total(AREA)
    assert LINES["rescued"] in {frame.line for sample in profile.select(AREA)
                                for frame in sample.frames if frame.name == "Checked#check"}


@pytest.mark.slow
@pytest.mark.parametrize("ruby", ["3.4"], indirect=True)
def test_stripped(launch, ruby, workdir):
    """From 3.3, Ruby exports neither its loop nor its current context."""
    prefix = Path(ruby.program).parents[1]
    (workdir / "bin").mkdir()
    (workdir / "lib").mkdir()
    for path in (prefix / "lib").iterdir():
        if path.name.startswith("libruby.so"):
            run("strip", "-o", workdir / "lib" / path.name, path)
        else:
            (workdir / "lib" / path.name).symlink_to(path)
    host = launch.run(shutil.copy(ruby.program, workdir / "bin"), WORKLOAD, "sandwich",
                      flags=["--hz", 1000])
    profile = gather(host, 300, *RANK)
    assert "vm_exec_core" not in profile.functions()
    assert complete_share(profile, *INTERLEAVED) >= 0.9, profile.describe()


def needs_yjit(ruby):
    if "+YJIT" not in run(ruby.program, "--yjit", "-v", check=False).stdout:
        pytest.skip("this Ruby was built without YJIT")


@pytest.mark.parametrize("scenario", [pytest.param("sandwich", marks=pytest.mark.slow), "threads"])
def test_yjit(start, ruby, scenario):
    needs_yjit(ruby)
    profile = gather(start(scenario, "--yjit", flags=["--hz", 250]), 200, *RANK, AREA)
    print(f"whole and named: {complete_share(profile, 'Object#sandwich'):.4f}")
    assert complete_share(profile, "Object#sandwich") >= 0.95, profile.describe()
    assert min(profile.sampled_share(JIT), profile.sampled_share(*RANK)) > 0.8, profile.describe()
    assert "[anon]" not in profile.functions(), profile.describe("[anon]")


@pytest.mark.slow
@debian_only
def test_other_generated_code_is_not_the_jit_s(launch, ruby):
    needs_yjit(ruby)
    script = """require "fiddle"
        c = ->(name, count) {
          Fiddle::Function.new(Fiddle::Handle::DEFAULT[name], [-Fiddle::TYPE_LONG] * count,
                               Fiddle::TYPE_LONG) }
        page = c["mmap", 6].call(0, 4096, 7, 0x22, 0, 0)
        Fiddle::Pointer.new(page)[0, 2] = "\\xeb\\xfe".b  # a jump to itself
        Thread.new { Fiddle::Function.new(page, [], Fiddle::TYPE_VOID).call }
        def compiled(count) = (count -= 1 while count > 0)
        loop { compiled(1000) }"""
    host = launch.run(ruby.program, "--yjit", "-e", script)
    wait_until(lambda: host.profile(seconds=0.2).select(JIT))
    profile = gather(host, 100, "Fiddle::Function#call", "[anon]")
    assert not profile.select("Fiddle::Function#call", JIT)


def check_sleepers(endpoint, route, where=is_complete):
    def leaves():
        profile = endpoint.profile(route, **({"seconds": 0.3} if route == "wall" else {}))
        return {(own_frames(sample)[0].name, own_frames(sample)[-1].line)
                for sample in profile.select(where=where) if own_frames(sample)}

    wait_until(lambda: leaves() >= {("<main>", LINES["napping"]),
                                    ("block in Object#threads", LINES["waiting"]),
                                    ("block (2 levels) in Object#threads", LINES["napping"])})


def test_threads(start):
    host = start("threads")
    profile = gather(host, 300, *RANK)
    assert complete_share(profile, "block (2 levels) in Object#threads", *RANK) >= 0.9
    assert not profile.select("<main>", "Object#sandwich")
    check_sleepers(host, "threads")
    check_sleepers(host, "wall")


@pytest.mark.slow
@pytest.mark.parametrize("ruby", ["3.3", "3.4", "4.0"], indirect=True)
def test_threads_that_share_the_kernel_s(start):
    profile = gather(start("threads", env={"RUBY_MN_THREADS": "1"}), 300, *RANK)
    assert complete_share(profile, "block (2 levels) in Object#threads", *RANK) >= 0.9
    assert not profile.select("Object#napping", "Object#sandwich")


def test_fibers(start):
    profile = gather(start("fibers"), 400, "Object#produce")
    assert complete_share(profile) >= 0.95, profile.describe()
    assert profile.share("Enumerator#each", "Object#produce", AREA) > 0.2, profile.describe()
    assert profile.share("_start", "<main>", "Object#consume", "Object#light") > 0.2
    assert not profile.select("_start", "Object#produce")
    assert all(sample.has("_start") for sample in profile.select("Object#consume")
               if is_complete(sample)), profile.describe("Object#consume")


@pytest.mark.slow
def test_ractors(start, ruby):
    host = start("ractors")
    profile = gather(host, 400, "Object#light")
    assert complete_share(profile, "block (2 levels) in Object#ractors") >= 0.95, profile.describe()
    assert min(profile.share("Object#heavy"), profile.share("Object#light")) > 0.1
    # From 3.3 a sleeping ractor gives up its thread.
    if ruby.version < "3.3":
        wait_until(lambda: host.profile("threads").select("Object#napping", "Kernel#sleep"))


@pytest.mark.slow
def test_deep_stack_is_whole(start):
    profile = gather(start("deep"), 200, *RANK)
    assert complete_share(profile, "<main>", *["Object#descend"] * 501, *INTERLEAVED) > 0.9


def test_deeper_stack_keeps_its_leaf_end(start):
    profile = gather(start("too_deep"), 200, *RANK)
    assert profile.sampled_share("[truncated]", *["Object#descend"] * 512, *INTERLEAVED) > 0.9


def test_forked_child(start):
    host = start("forked")
    wait_until(lambda: host.profile(seconds=0.3).select(
        "Object#forked", *INTERLEAVED, where=lambda sample: sample.labels["pid"] != host.pid))


def test_heap(start):
    host = start("allocate", flags=["--heap"])
    order = ("<main>", "Object#allocate", "String#*")
    wait_until(lambda: host.profile("heap").total(*order, type="alloc_space") > 1e8)


@pytest.mark.slow
def test_locks(start):
    host = start("threads", flags=["--locks"])
    wait_until(lambda: host.profile("block").select(*RANK))


@pytest.mark.embedded_only("it is supervised")
def test_short_script(launch, ruby, workdir):
    """Ruby has freed all its code by the time that it exits."""
    script = "def brief = (n = 10_000_000; n -= 1 while n > 0); brief"

    def is_named():
        assert launch.plain(PPROFD, "run", "--output", workdir / "whole.pb.gz", "--",
                            ruby.program, "-e", script).wait() == 0
        return Profile((workdir / "whole.pb.gz").read_bytes()).select("<main>", "Object#brief")

    wait_until(is_named)  # on a busy machine, the gatherer may get no turn in time


def check_churn(profile):
    """Everything under a caller of one kind must be of that kind too."""
    for kind, other in [("even", "odd"), ("odd", "even")]:
        for caller in (f"Object#call_{kind}", f"Object#load_{kind}"):
            for sample in profile.select(caller):
                for frame in sample.frames[sample.stack.index(caller) + 1:]:
                    if not is_ruby(frame):
                        continue
                    is_made = re.search(r"(?i)even|odd", frame.name)
                    assert other not in frame.name.lower(), sample.stack
                    assert other not in Path(frame.filename).name, (frame, sample.stack)
                    assert not is_made or frame.filename in ("even.rb", "odd_.rb"), frame
    for name in profile.functions():
        assert not re.search(r"(?i)even.*odd|odd.*even", name)


def stress(host, seconds):
    named = 0
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        profile = host.profile(seconds=1)
        check_churn(profile)
        named += sum(re.fullmatch(r"block in (Even|Odd)\d#\w+_\d", name) is not None
                     for name in profile.functions())
        host.profile("threads")
    host.send("")
    assert host.wait() == 0 and host.stdout == "ready\ndone\n", host.describe()
    return named


def test_freed_and_moved_code_never_gets_another_s_name(start):
    host = start("collecting")
    wait_until(lambda: host.profile(seconds=0.2).select("Object#load_odd", "<class:Odd1>"))
    stress(host, 2)


@pytest.mark.slow
@pytest.mark.timeout(STRESS_SECONDS + 300)
@pytest.mark.parametrize("options", [[], ["--yjit"]], ids=["plain", "yjit"])
def test_collection_stress(start, ruby, options):
    if options:
        needs_yjit(ruby)
    assert stress(start("collecting", *options, flags=["--hz", 5000]), STRESS_SECONDS) > 0


@needs_perf_events
@pytest.mark.embedded_only("it is attached")
def test_attached(launch, ruby):
    host = launch.plain(ruby.program, WORKLOAD, "threads")
    host.wait_for_output("ready")
    profiler = attach(launch, host.pid)
    # Up to 3.2, a thread's first frame is longer than the copy of its stack.
    check_sleepers(profiler, "threads", is_complete if ruby.version >= "3.3" else None)
    profile = wait_until(lambda: (past := history(profiler)).select(*RANK, AREA) and past)
    assert any("Ruby frames of a running thread" in comment for comment in profile.comments)


@needs_perf_events
@pytest.mark.embedded_only("it is attached")
def test_attached_threads_that_ended_unread_say_so(launch, ruby):
    check_ended_threads(launch, [ruby.program, PROGRAMS / "ruby/ending_threads.rb"], "Ruby",
                        "rb_big_mul")


@pytest.mark.slow
def test_loaded_later(launch, ruby):
    library = evaluate(ruby, 'File.read("/proc/self/maps")[%r{/.*/libruby.*}]')
    host = launch.run(build("runtimes/ruby/embed.c", "-ldl"), library, WORKLOAD, "threads",
                      flags=["--hz", 1000])
    host.wait_for_output("ready")
    profile = gather(host, 200, *RANK)
    assert complete_share(profile, *INTERLEAVED) >= 0.9, profile.describe()


def test_unknown_version(launch):
    program = build("runtimes/ruby/embed.c", "-DFUTURE", "-rdynamic", "-ldl")
    profile = gather(launch.run(program, flags=["--hz", 1000]), 100, "main")
    assert profile.sampled_share("_start", "main") > 0.9
    assert any("Ruby 9.1" in comment for comment in profile.comments)


@pytest.mark.slow
@debian_only
def test_agrees_with_stackprof(start):
    host = start("stackprof")
    profiles = [gather(host, 500, "Object#shares") for _ in range(7)]
    host.send("")
    assert host.wait() == 0, host.describe()
    theirs = {name: int(count) for count, name in re.findall(r"stackprof (\d+) (.*)", host.stdout)}
    assert sum(theirs.values()) > 600
    for name in ("Object#heavy", "Object#light", AREA):
        share = theirs[name] / sum(theirs.values())
        ours = sum(profile.share(name) for profile in profiles) / len(profiles)
        print(f"{name}: {ours:.3f} here, and {share:.3f} by stackprof")
        # Four standard errors, with 600 samples on one side and 3,500 on the other.
        assert ours == pytest.approx(share, abs=0.09)


@pytest.mark.slow
@pytest.mark.timeout(STRESS_SECONDS + 300)
def test_rdoc(launch, ruby):
    check_stress(launch, [ruby.program, PROGRAMS / "ruby/documents.rb"], "RDoc::")
