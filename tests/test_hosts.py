"""Awkward programs run unharmed at the highest rate, while being scraped."""

import pytest

from harness.hosts import HOSTS, check_host


@pytest.mark.parametrize("name", HOSTS)
def test_host(launch, name):
    check_host(launch, name)
