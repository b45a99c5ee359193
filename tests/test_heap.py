"""The heap profile: true within its sampling error, over any allocator, and through a fork."""

import itertools
import math
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import PREFIX, PRELOAD, ROOT, build, go_pprof, run, servers, wait_until
from harness.children import await_processes, family_profile, hand_to_child
from harness.hosts import HOSTS, check_host

pytestmark = pytest.mark.both_placements

RATE = 512 << 10
SMALL, LARGE, FORM = 96, 300 << 10, 1024
EXACT = ["--heap", "--heap-rate", 1]
BOTH = ["--heap", "--locks"]
ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}
PROGRAMS = {"c": ("heap/blocks.c", "-fno-builtin"), "c++": ("heap/operators.cc",),
            "rust": ("heap/boxes.rs",)}
WRAPPERS = [PREFIX / "lib/libpprofd-heap.so", PREFIX / "lib/libpprofd-locks.so"]


def start(launch, language="c", allocator="glibc", flags=EXACT, **env):
    return launch.run(build(*PROGRAMS[language]), flags=flags,
                      env={"LD_PRELOAD": ALLOCATORS[allocator], **env})


def allocated(profile, *names, **conditions):
    return profile.total(*names, type="alloc_space", **conditions)


def margin(count, size, rate):
    """Five standard errors of the estimate of `count` blocks, as a fraction, and a little for the
    rounding of weights and for the longer upper tail."""
    chance = -math.expm1(-size / rate)
    return 5 * math.sqrt((1 - chance) / (chance * count)) + 0.03


def is_reply(sample):
    """The buffer for a command's answer is freed only after the answer has been written."""
    return any("dprintf" in name for name in sample.stack)


@pytest.mark.always_both(language="c", allocator="glibc")
@pytest.mark.parametrize("language, allocator", [
    *itertools.product(PROGRAMS, ["glibc", "jemalloc"]), ("c++", "tcmalloc")])
def test_known_bytes_are_estimated(launch, language, allocator):
    rate = RATE // 4
    host = start(launch, language, allocator, ["--heap", "--heap-rate", rate])
    work = {"keep_small": (1_000_000, SMALL), "keep_large": (1000, LARGE),
            "churn_small": (5_000_000, SMALL), "churn_large": (3000, LARGE)}
    for name, (count, _) in work.items():
        host.order(f"{name} {count}")
    profile = host.profile("heap")
    assert profile.period == rate
    for name, (count, size) in work.items():
        for unit, truth in ("objects", count), ("space", count * size):
            estimate = profile.total(name, type=f"alloc_{unit}")
            assert estimate == pytest.approx(truth, rel=margin(count, size, rate)), name
            assert profile.total(name, type=f"inuse_{unit}") == estimate * name.startswith("keep")
    assert all(sample.whole for name in work for sample in profile.select(name))


@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("language", ["c", "c++"])
def test_every_form_is_counted_once_and_freed(launch, language, allocator):
    host = start(launch, language, allocator)
    if language == "c++":
        assert host.order("overreach 0") == 1
    count = host.order("forms 0")
    profile = host.profile("heap")
    assert profile.total("forms", type="inuse_objects") == count, profile.describe()
    assert profile.total("forms", bytes=FORM) == count * FORM
    leaves = {sample.stack[-1] for sample in profile.select("forms")}
    assert all(re.search("forms|strdup|by_posix|reallocarray", leaf) for leaf in leaves), leaves
    host.order("release 0")
    later = host.profile("heap")
    assert later.total("forms") == 0, later.describe()
    assert allocated(later, "forms") == allocated(profile, "forms")


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_allocator_behaves_as_before(launch, allocator):
    host = start(launch, allocator=allocator)
    plain = launch.plain(build(*PROGRAMS["c"]), env={"LD_PRELOAD": ALLOCATORS[allocator]})
    usable = host.order("usable_size 1100")
    assert usable == host.profile("heap").total("usable_size")
    # glibc gives all of a free chunk if the rest would be too small to keep.
    assert abs(usable - plain.order("usable_size 1100")) <= 16 * (allocator == "glibc")
    assert host.order("fail_to_grow") == host.profile("heap").total("fail_to_grow")
    assert allocated(host.profile("allocs"), "fail_to_grow") == 2 * FORM
    host.order("release")
    assert host.profile("heap").total("fail_to_grow") == 0


def test_allocator_that_calls_itself_is_counted_once(launch):
    allocator = build("heap/layered.c", "-shared", "-fPIC", "-fno-builtin")
    host = start(launch, flags=["--heap", "--heap-rate", "4k"], LD_PRELOAD=allocator)
    truth = host.order("churn_small 100000")
    assert allocated(host.profile("allocs"), "churn_small") == pytest.approx(
        truth, rel=margin(100000, SMALL, 4096))


def test_profiler_itself_does_not_appear(launch):
    host = start(launch)
    host.profile(seconds=0.1)
    hand_to_child(host)
    host.order("keep_small 1")
    profile = family_profile(host, "allocs")
    assert profile.total("keep_small") == SMALL
    ours = [sample.stack for sample in profile.samples
            if not sample.has("keep_small") and not is_reply(sample)
            and sample.stack != ("[unsampled]",)]
    assert not ours


def test_flood_of_samples_leaves_no_false_leak(launch):
    host = start(launch)
    host.send("storm 50000")
    totals = [allocated(host.profile("allocs")) for _ in range(3)]
    assert totals == sorted(totals)
    truth = int(host.wait_for_output(r"^done \d+ (\d+)")[1])
    profile = host.profile("heap")
    assert profile.total("trade") == 0 and profile.total() < 10_000, profile.describe()
    assert truth <= allocated(profile) < truth + 100_000


def test_many_live_blocks_in_a_child(launch):
    host = start(launch)
    hand_to_child(host)
    truth = host.order("keep_small 100000")
    assert truth <= family_profile(host, "heap").total() < truth + 10_000


def test_children_that_do_the_same_sample_apart(launch):
    """Each has a chance of 44%, so all 32 agree by chance once in a hundred million runs."""
    host = start(launch, flags=["--heap"])
    host.order("keep_small 1")  # so that there is a countdown to inherit
    children = host.order("fork_alike 32")
    await_processes(host, 1 + children)
    sampled = {sample.labels["pid"] for sample in family_profile(host, "heap").select("keep_large")}
    assert 0 < len(sampled) < children


@pytest.mark.parametrize("command, function", [("timer", "on_timer"), ("confined", "churn_small")])
def test_unusual_threads_are_counted(launch, command, function):
    host = start(launch)
    assert host.order(f"{command} 100") == 100 * SMALL
    profile = host.profile("allocs")
    assert profile.total(function) == 100 * SMALL, profile.describe()


@pytest.mark.always_both
def test_child_counts_its_own_blocks_while_it_lives(launch):
    host = start(launch)
    parent_bytes = host.order("keep_small 100")
    child = hand_to_child(host)
    host.order("release")
    child_bytes = host.order("keep_large 3")
    profile = family_profile(host, "heap")
    assert profile.total("keep_small") == profile.total("keep_small", pid=host.pid) == parent_bytes
    assert profile.total("keep_large", pid=child) == child_bytes
    assert host.order("leave") == child
    wait_until(lambda: host.profile("heap").total(pid=child) == 0, "the child's blocks to go")
    assert allocated(host.profile("heap"), "keep_large") == child_bytes


@pytest.mark.always_both
def test_daemon_keeps_the_heap_that_it_inherits(launch):
    host = start(launch)
    slow = False
    for rounds in 1, 2:
        parent, began = host.obeying_pid, time.monotonic()
        truth = rounds * host.order("daemonize 100")
        # A fork waits no longer than this for the newest blocks' stacks.
        slow |= time.monotonic() - began >= 0.1
        wait_until(lambda: parent not in host.family(), "the parent to end")
        host.wait_for(host.is_serving, "the daemon to lead")
        profile = host.profile("heap")
        kept = profile.total("keep_small", pid=host.obeying_pid)
        lost = profile.total("[lost]")
        assert kept == truth or slow and kept < truth <= kept + lost, profile.describe()
        assert allocated(profile, "keep_small") == kept
    host.order("release")
    assert host.profile("heap").total("keep_small") == 0


@pytest.mark.parametrize("succeeds", [0, 1], ids=["fails", "succeeds"])
def test_inherited_blocks_count_once_after_the_parents_exec(launch, succeeds):
    host = start(launch)
    truth = host.order("keep_small 100")
    wait_until(lambda: host.profile("heap").total("keep_small") == truth, "the blocks")
    child = host.order(f"fork_and_execute {succeeds}")
    await_processes(host, 2)
    if succeeds:
        host.send("go")
        host.wait_for(lambda: Path(f"/proc/{host.pid}/comm").read_text() == "sleep\n", "the exec")
        host.wait_for(host.is_serving, "the new program to serve")
        await_processes(host, 2)
    else:
        assert host.order("go") == -1
    profile = family_profile(host, "heap")
    owner = child if succeeds else host.pid
    assert profile.total("keep_small") == profile.total("keep_small", pid=owner) == truth


def test_leader_that_executes_hears_again_of_live_blocks(launch, workdir):
    os.mkfifo(workdir / "go")
    host = launch.run("sh", "-c", 'exec 3<&0; "$0" <&3 & read line <go; exec sleep 600',
                      build(*PROGRAMS["c"]), flags=EXACT)
    truth = host.order("keep_small 100")
    wait_until(lambda: allocated(host.profile("heap"), "keep_small") == truth, "the blocks")
    os.kill(host.obeying_pid, signal.SIGSTOP)  # so that the same pid leads again
    (workdir / "go").write_text("\n")
    wait_until(lambda: Path(f"/proc/{host.pid}/comm").read_text() == "sleep\n", "the exec")
    host.wait_for(host.is_serving, "the new program to lead")
    os.kill(host.obeying_pid, signal.SIGCONT)
    wait_until(lambda: host.profile("heap").total("keep_small") == truth, "the blocks again")
    assert allocated(host.profile("heap"), "keep_small") == truth


def test_cxx_loaded_by_a_c_program(launch):
    host = start(launch, PLUGIN=build("heap/plugin.cc", "-shared", "-fPIC"))
    host.order("plugin 4096")
    profile = host.profile("heap")
    assert profile.total("plugin_allocate", bytes=4096) == 4096, profile.describe()
    assert allocated(profile, "plugin_allocate", bytes=4096) == 2 * 4096


def test_block_outlives_its_library(launch):
    host = start(launch, PLUGIN=build("heap/library.c", "-shared", "-fPIC"))
    hand_to_child(host)
    host.order("plugin 4096")
    family_profile(host, "mutex")  # dlclose would wait only so long for the stack to be read
    assert host.order("unload") == 0
    host.profile(seconds=1.2)  # long enough for unused modules to be swept
    assert family_profile(host, "heap").total("plugin_allocate") == 4096


def test_blocks_from_before_the_start_are_unsampled(launch):
    library = build("heap/library.c", "-shared", "-fPIC")
    host = launch.run(build(*PROGRAMS["c"], "-Wl,--no-as-needed", library), flags=EXACT)
    host.order("release")
    profile = host.profile("heap")
    assert profile.total("[unsampled]") >= 64 << 20
    assert any("before the profiler started" in comment for comment in profile.comments)
    host.order("many_stacks 6000")
    host.profile(seconds=1)  # long enough for so many sites to be swept
    assert allocated(host.profile("heap"), "[unsampled]") == allocated(profile, "[unsampled]")


def test_own_malloc_is_explained(launch):
    host = launch.run(build(*PROGRAMS["c"], "-l:libjemalloc_pic.a", "-lm"), flags=["--heap"])
    host.order("keep_large 10")
    assert "pprofd_heap_allocated" in " ".join(host.profile("heap").comments)


@pytest.mark.always_both
@pytest.mark.parametrize("flags", [[], ["--heap"]])
def test_reported_blocks(launch, flags):
    program = build("heap/arena.c", f"-I{ROOT}/collector", PRELOAD)
    host = launch.run(program, flags=[*flags, "--heap-rate", 1])
    truth = host.order("carve 1000")
    profile = host.profile("heap")
    assert profile.total("carve") == truth
    assert not any("switched off" in comment for comment in profile.comments)
    host.order("clear")
    profile = host.profile("heap")
    assert profile.total("carve") == 0 and allocated(profile, "carve") == truth
    assert profile.total(bytes=64 << 20) == (64 << 20) * len(flags)

    before, error, since = (host.order(line) for line in ("carve 30", "restart", "carve 20"))
    assert error == 0
    profile = host.profile("heap")
    if launch.supervised:  # whose gatherer outlives the stop
        assert profile.total("carve") == before + since
    else:
        assert profile.total("carve") == since and profile.total("[unsampled]") >= before


@pytest.mark.embedded_only("pprofd run chooses the order")
def test_any_preload_order_and_no_profiler(launch):
    program = build(*PROGRAMS["c"])
    for order in itertools.permutations([PRELOAD, *WRAPPERS]):
        env = {"LD_PRELOAD": " ".join(map(str, order)), "PPROFD_HEAP_RATE": 1}
        host = launch.preload(program, env=env)
        assert host.order("keep_small 5") == host.profile("heap").total("keep_small")
    idle = launch.plain(program, env={"LD_PRELOAD": " ".join(map(str, WRAPPERS))})
    assert idle.order("forms") and idle.order("storm 10000") and idle.order("confined 100000") > 0
    assert idle.stderr == ""
    for library in WRAPPERS:
        needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", library).stdout)
        assert set(needed) <= {"libpprofd", "libc", "ld"}


@pytest.mark.embedded_only("pprofd run chooses the order")
def test_wrappers_that_come_after_the_c_library_are_harmless(launch):
    host = launch.preload(build(*PROGRAMS["c"]),
                          env={"LD_PRELOAD": " ".join(map(str, [PRELOAD, "libc.so.6", *WRAPPERS]))})
    assert host.order("forms") > 0
    assert "cannot be wrapped" in " ".join(host.profile("heap").comments)


def test_leak_is_found_by_difference(launch, workdir):
    host = start(launch)
    host.order("keep_large 10")
    (workdir / "base").write_bytes(host.profile("heap").data)
    truth = host.order("keep_small 1000")
    host.order("churn_large 10")
    assert all(map(is_reply, host.profile("heap", seconds=0.1).samples))
    top = go_pprof("-top", "-unit=B", "-diff_base", workdir / "base", host.url("heap")).stdout
    assert re.search(rf"cum%\n *{truth}B .* keep_small\n", top), top


def used_memory(server):
    return int(re.search(r"used_memory:(\d+)", servers.redis_cli(server, "info", "memory"))[1])


def test_redis_memory_is_under_its_commands(launch):
    """At the default rate, 15% would be only three standard errors."""
    server = servers.redis(launch, "--daemonize", "yes", flags=[*BOTH, "--heap-rate", "64k"])
    assert server.host.wait() == 0
    server.host.wait_for(server.host.is_serving, "the daemon to lead")
    sizes = {}
    for command in "set", "lpush":
        before = used_memory(server)
        run("redis-benchmark", "-p", server.port, "-q", "-P", 32, "-r", 10**9, "-n", 100_000,
            "-d", 1024, "-t", command)
        sizes[command] = used_memory(server) - before
    profile = server.host.profile("heap")
    assert used_memory(server) > 200e6
    assert profile.total() == pytest.approx(used_memory(server), rel=0.15), profile.describe()
    assert profile.total("pushGenericCommand") == pytest.approx(sizes["lpush"], rel=0.3)
    # SET keeps the very block that its argument was read into.
    assert profile.total("createStringObject") + profile.total("setCommand") == pytest.approx(
        sizes["set"], rel=0.3), profile.describe()
    assert "mem_allocator:jemalloc" in servers.redis_cli(server, "info", "memory")
    servers.redis_cli(server, "flushall")
    assert server.host.profile("heap").total() < 10e6 and used_memory(server) < 10e6


@pytest.mark.parametrize("flags", [[], BOTH])
def test_default_scrape_paths(launch, flags):
    host = start(launch, flags=flags)
    host.order("keep_large 100")
    for route in "allocs", "block", "mutex":
        profile = host.profile(route)
        assert any("switched off" in comment for comment in profile.comments) == (not flags)
    assert bool(host.profile("allocs").samples) == bool(flags)
    assert host.profile("goroutine").total() == 1
    assert host.profile(seconds=0.1).types[1] == ("cpu", "nanoseconds")
    assert ("keep_large" in host.get("heap", debug=1).body.decode()) == bool(flags)


@pytest.mark.parametrize("name", ["nginx", "memcached", "postgresql"])
@pytest.mark.slow_with(name="postgresql")
def test_server_with_both_flags(launch, name):
    server = getattr(servers, name)(launch, flags=[*BOTH, "--heap-rate", "16k"])
    before = allocated(server.host.profile("allocs"))
    load = launch.plain(*server.load_command)
    servers.assert_whole(servers.gather(server.host) if name == "memcached" else [wait_until(
        lambda: allocated(profile := server.host.profile("allocs")) > before + 20e6 and profile)])
    for route in "heap", "mutex", "block":
        server.host.profile(route)
    assert load.popen.poll() is None, load.describe()


# The rest are slow only because there are so many.
PROVING = {"fork_storm", "own_allocator", "seccomp_thread", "cancel_async", "cxx_throw",
           "dlopen_churn", "tiny_stack", "keeps_errno", "raw_fork"}


@pytest.mark.parametrize("name", [
    pytest.param(name, marks=[*host.marks, *[pytest.mark.slow] * (name not in PROVING)])
    for host in HOSTS for name in host.values])
def test_host_with_both_flags(launch, name):
    check_host(launch, name, [*BOTH, "--heap-rate", "4k"], ["heap", "mutex", "block"])
