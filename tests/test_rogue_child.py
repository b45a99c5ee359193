"""A supervised process that misbehaves can neither stop nor mislead the gatherer."""

import pytest

from harness.rogue import MISDEEDS, check_misdeed


@pytest.mark.parametrize("misdeed", MISDEEDS)
def test_the_rest_are_still_served(launch, misdeed):
    check_misdeed(launch, misdeed)
