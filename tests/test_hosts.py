"""Awkward programs run unharmed at the highest rate, while being scraped."""

import pytest

from harness.hosts import HOSTS, SOURCES, check_host

pytestmark = [pytest.mark.both_placements, *(pytest.mark.always_both(name=name)
                                             for name in list(SOURCES)[::4])]


@pytest.mark.parametrize("name", HOSTS)
def test_host(launch, name):
    check_host(launch, name)
