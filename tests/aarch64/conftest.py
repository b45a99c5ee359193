"""These tests need a cross build, which scripts/test-aarch64 makes."""

import os

import pytest

from harness import Launcher

collect_ignore_glob = [] if "PPROFD_SYSROOT" in os.environ else ["*.py"]


@pytest.fixture(scope="session")
def machine():
    from emulators import Machine
    with Launcher() as launcher:
        yield Machine(launcher)
