"""A supervised process that misbehaves can neither stop nor mislead the gatherer."""

import os
import signal

import pytest

from harness.rogue import MISDEEDS, check_misdeed, start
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
