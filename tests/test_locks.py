"""The mutex and block profiles, against waits that the program timed itself."""

import pytest

from harness import build, machine
from harness.children import family_profile, hand_to_child

pytestmark = pytest.mark.both_placements

ROUNDING_NS = 256  # of each end of a wait, in the mutex profile
# In the order of the program's own list: the call that waits, and the one that lets go.
WAYS = {
    "mutex": ("pthread_mutex_lock_contended", "pthread_mutex_unlock_contended"),
    "robust": ("pthread_mutex_lock_contended", "pthread_mutex_unlock_contended"),
    "inheriting": ("pthread_mutex_lock_contended", "pthread_mutex_unlock_contended"),
    "timed": ("pthread_mutex_timedlock_contended", "pthread_mutex_unlock_contended"),
    "read": ("pthread_rwlock_rdlock_contended", "pthread_rwlock_unlock_contended"),
    "write": ("pthread_rwlock_wrlock_contended", "pthread_rwlock_unlock_contended"),
    "c11": ("mtx_lock_contended", "mtx_unlock_contended"),
    "condition": ("pthread_cond_wait", None),
    "semaphore": ("sem_wait", None),
    "timeout": ("pthread_mutex_timedlock_contended", "pthread_mutex_unlock_contended"),
    "recursive": ("pthread_mutex_lock_contended", "pthread_mutex_unlock_contended"),
}


@pytest.fixture
def host(launch):
    return launch.run(build("contention.c"), flags=["--locks"])


def assert_measured(host, way):
    """Both sides lie between the program's bounds, which are within 10% of each other."""
    waits_in, releases_in = WAYS[way]
    most_ns = host.order(f"contend {list(WAYS).index(way)}", timeout=120)
    least_ns, waits = host.order("least"), host.order("waits")
    assert most_ns <= 1.1 * least_ns
    block, mutex = family_profile(host, "block"), family_profile(host, "mutex")
    if machine.word_bits == 32 and waits_in not in block.functions():
        waits_in = waits_in.replace("_contended", "_time32_contended")
    assert least_ns <= block.total("waiter", waits_in) <= most_ns, block.describe()
    assert block.total("waiter", waits_in, type="contentions") == waits
    assert all(sample.whole for sample in block.samples + mutex.samples)
    if releases_in:
        rounding_ns = 2 * waits * ROUNDING_NS
        assert mutex.total("holder", releases_in) >= least_ns - rounding_ns, mutex.describe()
        assert mutex.total() <= most_ns + rounding_ns, mutex.describe()
        assert not mutex.select("enter_again")
    else:
        assert not mutex.samples, mutex.describe()


@pytest.mark.always_both(way="mutex")
@pytest.mark.parametrize("way", WAYS)
def test_both_sides_of_a_known_wait(host, way):
    assert_measured(host, way)


def test_lock_that_has_calmed_down_is_measured_again(host):
    assert_measured(host, "mutex")
    host.order("use_alone 200000")
    assert_measured(host, "mutex")


def test_uncontended_locks_and_our_own_leave_nothing(host):
    host.order("reenter 100")
    host.profile(seconds=0.1)
    assert not host.profile("mutex").samples and not host.profile("block").samples


def test_condition_variables_of_the_old_layout_work(host):
    assert host.order("old_condition") == 1


def test_condition_variables_without_symbol_versions_work(launch):
    plugin = build("unversioned.c", "-shared", "-fPIC", "-nostdlib")
    host = launch.run(build("contention.c"), flags=["--locks"], env={"PLUGIN": plugin})
    assert host.order("plugin") == 1


def test_errors_timeouts_and_cancellation_are_unchanged(launch, host):
    assert launch.plain(build("contention.c")).order("semantics") == 0
    assert host.order("semantics") == 0


def test_flood_of_waits_is_sampled_and_adds_up(host):
    """The standard error is at most 2.5%, however few waits there is time for."""
    most_ns, least_ns, waits = (host.order(line) for line in ("flood 1500", "least", "waits"))
    block = host.profile("block")
    assert 0.8 * least_ns <= block.total("flood") <= 1.2 * most_ns, block.describe()
    assert block.total("flood", type="contentions") == pytest.approx(waits, rel=0.2)
    assert host.metrics()["pprofd_lock_samples_total"] <= 1000 + 2 * most_ns / 1e6


def test_rapid_unlocks_add_up_and_leave_a_slow_holder_its_blame(host):
    """The rapid holder owes all the time that it ran, and perhaps some for which it had no CPU.
    Its figures have a standard error of at most 5%. The slow holder's is not sampled."""
    cpu_ms = 400
    rapid_ns = host.order(f"hammer {cpu_ms}", timeout=120)
    slow_ns, unlocks = host.order("least"), host.order("unlocks")
    mutex, block = host.profile("mutex"), host.profile("block")
    assert 0.6 * cpu_ms * 1e6 <= mutex.total("hold_rapidly") <= 1.4 * rapid_ns, mutex.describe()
    assert mutex.total("hold_rapidly", type="contentions") == pytest.approx(unlocks, rel=0.4)
    assert mutex.total("hold_slowly") >= slow_ns - 2 * ROUNDING_NS, mutex.describe()
    assert mutex.total() <= 1.4 * block.total("waiter"), mutex.describe()


# In the order of the program's own list.
FUTEX_WAYS = ["wait", "bitset", "timeout", "interrupted", "priority", "priority2", "requeue",
              "vector", "new_wait", "wrapped"]


@pytest.mark.always_both(way="wait")
@pytest.mark.parametrize("way", FUTEX_WAYS)
def test_direct_futex_wait_counts_once(launch, way):
    """The last way is a semaphore whose library waits through syscall()."""
    library = build("futex/semaphore.c", "-shared", "-fPIC") if way == "wrapped" else ""
    host = launch.run(build("futex/waits.c"), flags=["--locks"], env={"LD_PRELOAD": library})
    most_ns = host.order(f"contend {FUTEX_WAYS.index(way)}")
    if most_ns < 0:
        pytest.skip("this kernel lacks the call")
    least_ns = host.order("least")
    block = host.profile("block")
    assert least_ns <= block.total("waiter") == block.total() <= most_ns, block.describe()
    assert block.total(type="contentions") == 1
    assert block.samples[0].whole
    assert block.samples[0].stack[-1] == ("sem_wait" if library else "futex_wait")
    assert not host.profile("mutex").samples


def test_futex_wait_counts_after_a_jump_out_of_another_wait(launch):
    host = launch.run(build("futex/waits.c"), flags=["--locks"])
    most_ns = host.order("wait_after_jump")
    block = host.profile("block")
    assert host.order("least") <= block.total("waiter") <= most_ns, block.describe()


def test_futex_calls_that_do_not_wait_are_unchanged_and_leave_nothing(launch):
    assert launch.plain(build("futex/waits.c")).order("return_at_once") == 0
    host = launch.run(build("futex/waits.c"), flags=["--locks"])
    assert host.order("return_at_once") == 0
    assert not host.profile("block").samples


@pytest.mark.parametrize("program", [
    pytest.param(["futex/mutex.rs"], id="rust"),
    pytest.param(["futex/libraries.cc", "-std=c++20"], id="atomic"),
    pytest.param(["futex/libraries.cc", "-std=c++17", "-labsl_synchronization"], id="abseil",
                 marks=pytest.mark.slow)])
def test_locks_that_are_built_on_futexes(launch, program):
    """The program holds its lock for 100 ms after its waiter has gone to sleep."""
    host = launch.run(build(*program), flags=["--locks"])
    most_ns = int(host.wait_for_output(r"^waited (\d+)")[1])
    block = host.profile("block")
    assert 100e6 <= block.total("take_lock") <= most_ns, block.describe()


@pytest.mark.always_both
def test_empty_mutex_profile_of_a_rust_program_points_to_block(launch):
    host = launch.run(build("futex/mutex.rs"), flags=["--locks"])
    host.wait_for_output(r"^waited")
    mutex = host.profile("mutex")
    assert not mutex.samples
    assert any("Rust" in comment and "see block" in comment for comment in mutex.comments)


@pytest.mark.always_both
def test_waits_of_an_ended_child_stay(host):
    child = hand_to_child(host)
    assert_measured(host, "mutex")
    before = [family_profile(host, route).total(pid=child) for route in ("block", "mutex")]
    assert all(before) and host.order("leave") == child
    for _ in range(2):
        assert [host.profile(route).total(pid=child) for route in ("block", "mutex")] == before
