"""Code with no file behind it, or no search table, is walked and named."""

import os
import re
import shutil

import pytest

from harness import NOBODY, needs_root, run
from harness.runtimes import PROGRAMS, build_linked, find_program, gather, history, perf_map
from harness.scenarios import build_scenarios

pytestmark = pytest.mark.both_placements

UNNAMED = "[anon]"


@pytest.fixture
def start(launch):
    """As launch.run, and removes the perf map afterwards."""
    hosts = []

    def start(*command, **options):
        hosts.append(launch.run(*command, flags=["--hz", 1000], **options))
        return hosts[-1]

    yield start
    for host in hosts:
        perf_map(host).unlink(missing_ok=True)


@pytest.fixture
def jit(start):
    return start(build_linked("runtimes/jit.c"))


def generated_frames(profile, leaf):
    """The weight of each pair of frames between the native ones."""
    pairs = {}
    for stack, weight in profile.stacks(leaf).items():
        assert stack[0] == "_start" and stack[stack.index(leaf) - 3] == "drive", stack
        pair = stack[stack.index(leaf) - 2:stack.index(leaf)]
        pairs[pair] = pairs.get(pair, 0) + weight
    return pairs


def test_module_without_a_search_table(start):
    host = start(build_scenarios("unwind/main.c", "-fomit-frame-pointer", "-Wl,--no-eh-frame-hdr"))
    host.send("plain")
    profile = gather(host, 300, "plain", "leaf")
    assert profile.share("start_thread", "plain", "leaf") > 0.9, profile.describe()
    assert profile.whole_share() > 0.99, profile.describe()


def test_unnamed_code_is_under_its_mapping(jit):
    jit.order("unnamed 0")
    profile = history(jit)
    assert set(generated_frames(profile, "leaf_0")) == {(UNNAMED, UNNAMED)}
    assert any("/tmp/perf-PID.map" in comment for comment in profile.comments)


@pytest.mark.parametrize("command", ["append 0", "call 0", "gdb 0", "gdb 2", "gdb 4"])
def test_named_and_whole(jit, command):
    jit.order(command)
    number = command[-1]
    profile = history(jit)
    assert set(generated_frames(profile, "leaf_0")) == {(f"outer_{number}", f"inner_{number}")}
    assert not any("generated code" in comment for comment in profile.comments)


def test_mangled_names_are_made_readable(jit):
    jit.order("mangled 0")
    assert set(generated_frames(history(jit), "leaf_0")) == {("query::scan<int>", "query::filter")}


def test_map_rewritten_twice_between_readings_leaves_no_old_name(jit):
    jit.order("milliseconds 30")
    jit.order("rewrite 0")
    jit.profile(seconds=0.1)
    jit.order("rewrite 1")
    jit.order("rewrite 2")
    pairs = generated_frames(history(jit), "leaf_1")
    assert {name for pair in pairs for name in pair} <= {UNNAMED, "outer_1", "inner_1"}, pairs


@pytest.mark.parametrize("way", ["append", "rewrite", "call", "gdb", "crowded gdb"])
def test_reused_addresses_keep_earlier_names(jit, way):
    """Code is replaced more often than the collector would wake, and never gets another's name."""
    jit.order("milliseconds 120")
    if way == "crowded gdb":
        jit.order("crowd")
        way = "gdb"
    jit.order(f"{way} 0")
    jit.profile(seconds=0.1)
    for number in range(1, 8):
        jit.order(f"{way} {number}")
    profile = history(jit)
    for parity in (0, 1):
        pairs = generated_frames(profile, f"leaf_{parity}")
        names = {name for pair in pairs for name in pair} - {UNNAMED}
        assert names and all(int(name[-1]) % 2 == parity for name in names), pairs
        named = sum(weight for pair, weight in pairs.items() if UNNAMED not in pair)
        assert named > sum(pairs.values()) / 2, pairs


def test_forgotten_code_loses_its_name(jit):
    jit.order("call 0")
    jit.order("forget 1")
    profile = history(jit)
    before = generated_frames(profile, "leaf_0")
    assert before["outer_0", "inner_0"] > 0.7 * sum(before.values()), "all but the last tick"
    pairs = generated_frames(profile, "leaf_1")
    assert set(pairs) == {(UNNAMED, UNNAMED)}, pairs


def test_map_written_after_the_samples(jit):
    jit.order("unnamed 0")
    assert UNNAMED in history(jit).functions()
    jit.order("dump 0")
    profile = history(jit)
    assert set(generated_frames(profile, "leaf_0")) == {("outer_0", "inner_0")}
    assert any("written after" in comment for comment in profile.comments)


@pytest.mark.always_both
@pytest.mark.parametrize("way", ["append", "call", "gdb"])
def test_forked_child_keeps_the_names(jit, way):
    jit.order("milliseconds 300")
    jit.order(f"{way} 0")
    jit.profile(seconds=0.1)
    jit.order("fork 1")
    assert set(generated_frames(history(jit), "leaf_1")) == {("outer_0", "inner_0")}


@pytest.mark.parametrize("fault", [pytest.param("owner", marks=needs_root), "link", "stale"])
def test_map_that_is_not_the_process_s_own(jit, workdir, fault):
    jit.order("dump 0")
    if fault == "owner":
        shutil.chown(perf_map(jit), NOBODY)
    elif fault == "link":
        perf_map(jit).symlink_to(shutil.move(perf_map(jit), workdir))
    else:
        os.utime(perf_map(jit), (1, 1))
    jit.order("unnamed 0")
    profile = history(jit)
    assert set(generated_frames(profile, "leaf_0")) == {(UNNAMED, UNNAMED)}
    assert any("is ignored" in comment for comment in profile.comments) == (fault != "stale")


def check_compiled(profile, pattern):
    def has_it(sample):
        return any(re.search(pattern, name) for name in sample.stack)

    print(f"whole: {profile.whole_share():.4f} of {profile.total(type='samples')} samples")
    assert profile.whole_share() >= 0.95, profile.describe(where=lambda sample: not sample.whole)
    assert profile.share(where=has_it) > 0.1, profile.describe()
    assert profile.share(UNNAMED) < 0.05, profile.describe(UNNAMED)


@pytest.mark.slow
def test_node(start):
    host = start(find_program("node"), "--perf-basic-prof", PROGRAMS / "hot.js")
    host.wait_for_output("warm")
    check_compiled(gather(host, 1500), r"\*'?fibonacci .*hot\.js")


@pytest.mark.slow
def test_java(start, workdir):
    run(find_program("javac"), "-d", workdir, PROGRAMS / "Hot.java")
    host = start(find_program("java"), "-XX:+PreserveFramePointer", "-cp", workdir, "Hot")
    host.wait_for_output("warm")
    write_map = [find_program("jcmd"), host.pid, "Compiler.perfmap"]
    run(*write_map)
    since = int(gather(host, 1000).start_seconds)
    run(*write_map)  # for what was compiled meanwhile
    check_compiled(history(host, since), r"Hot\.fibonacci\(int\)")


def test_luajit_with_its_own_profiler(start, workdir):
    host = start(find_program("luajit"), PROGRAMS / "hot.lua")
    profile = gather(host, 500)
    (workdir / "stop").touch()
    assert host.wait() == 0
    assert int(host.stdout.split()[-1]) > 10, "its own profiler should have run"
    assert profile.share("[unsampled]") < 0.2, profile.describe()
