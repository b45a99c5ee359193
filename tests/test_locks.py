"""The mutex and block profiles, against waits that the program timed itself."""

import pytest

from harness import build

WAITS = 8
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
}


@pytest.fixture
def host(launch):
    return launch.run(build("contention.c"), flags=["--locks"])


@pytest.mark.parametrize("way", WAYS)
def test_both_sides_of_a_known_wait(host, way):
    waits_in, releases_in = WAYS[way]
    waited_ns = host.order(f"contend {list(WAYS).index(way)}")
    block, mutex = host.profile("block"), host.profile("mutex")
    assert block.total("waiter", waits_in) == pytest.approx(waited_ns, rel=0.1), block.describe()
    assert block.total("waiter", waits_in, type="contentions") == WAITS
    assert all(sample.whole for sample in block.samples + mutex.samples)
    if releases_in:
        assert mutex.total("holder", releases_in) == pytest.approx(host.order("owed"), rel=0.1)
        assert mutex.total() <= block.total() * 1.01
    else:
        assert mutex.total() < waited_ns / 2, mutex.describe()


def test_uncontended_locks_and_our_own_leave_nothing(host):
    host.order("reenter 100")
    host.profile(seconds=0.1)
    assert not host.profile("mutex").samples and not host.profile("block").samples


def test_condition_variables_of_the_old_layout_work(host):
    assert host.order("old_condition") == 1


def test_errors_timeouts_and_cancellation_are_unchanged(launch, host):
    assert launch.plain(build("contention.c")).order("semantics") == 0
    assert host.order("semantics") == 0


def test_flood_of_waits_is_sampled_and_adds_up(host):
    waited_ns = host.order("flood 20000")
    block = host.profile("block")
    assert block.total("rally") == pytest.approx(waited_ns, rel=0.2), block.describe()
    assert host.metrics()["pprofd_lock_samples_total"] <= 2 * (1000 + 2 * waited_ns / 1e6)


def test_waits_of_an_ended_child_stay(host):
    child = host.order("in_child 0")
    for _ in range(2):
        assert host.profile("block").total("waiter", pid=child, type="contentions") == WAITS
        assert host.profile("mutex").total("holder", pid=child) > 0
