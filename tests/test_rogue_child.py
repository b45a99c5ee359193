"""A supervised process that misbehaves can neither stop nor mislead the gatherer."""

import os
import signal

import pytest

from harness import PPROFD, free_port, needs_root, run, wait_until
from harness.rogue import MISDEEDS, build_program, check_misdeed, count_descriptors, start
from harness.supervised import await_state, named


@pytest.mark.parametrize("misdeed", MISDEEDS)
def test_the_rest_are_still_served(launch, misdeed):
    check_misdeed(launch, misdeed)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_gatherer_that_goes_with_every_lock_holds_nothing_up(launch, number):
    host = start(launch)
    host.order("ready")  # the port opens before the program has started and joined
    gatherer = named(host, "pprofd-gather")
    os.kill(gatherer, number)
    if number == signal.SIGSTOP:
        await_state(gatherer, "T")
    host.send("outlive_gatherer")
    assert host.wait() == 0 and host.stdout.splitlines()[1:] == ["outlived"]


@pytest.mark.parametrize("with_secret", [0, 1])
def test_sockets_that_linger_keep_nobody_from_joining(launch, with_secret):
    host = start(launch)
    gatherer = named(host, "pprofd-gather")
    host.order("ready")
    descriptors = count_descriptors(gatherer)
    os.kill(gatherer, signal.SIGSTOP)
    await_state(gatherer, "T")
    host.order(f"send_lingering {with_secret}")
    os.kill(gatherer, signal.SIGCONT)
    wait_until(lambda: host.metrics()["pprofd_members_refused_total"] == 3, "the refusals")
    wait_until(lambda: count_descriptors(gatherer) <= descriptors + 16, "descriptors to be closed")
    host.order("start_sibling")
    wait_until(lambda: host.metrics()["pprofd_members_joined_total"] == 1, "the sibling to join")


def test_doorbell_recovers_from_a_disturbance(launch):
    host = start(launch)
    assert [host.order(f"divert_doorbell {word}") for word in (0, 1)] == [1, 1]


@needs_root
def test_file_system_that_never_answers_holds_nothing_up(launch, workdir):
    if run("unshare", "--mount", "true", check=False).returncode:
        pytest.skip("namespaces cannot be made here")
    (workdir / "dead").mkdir()
    (workdir / "dead/code").write_bytes(bytes(4096))
    address = f"127.0.0.1:{free_port()}"
    host = launch.plain("unshare", "--mount", PPROFD, "run", "--supervise", "--listen", address,
                        build_program(), address=address)
    if not host.order("map_from_dead_mount"):
        pytest.skip("FUSE cannot be mounted here")
    sibling = host.order("start_sibling")
    host.order("work")
    wait_until(lambda: host.profile(**{"from": "-1m"}).total("main", "honest_work", pid=sibling),
               "the sibling's work")
    assert any("did not answer in time" in comment
               for comment in host.profile(**{"from": "-1m"}).comments)
