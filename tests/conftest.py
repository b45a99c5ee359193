"""The fixtures that every test may use."""

import os
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import Launcher  # noqa: E402

os.umask(0o022)  # programs run as another user must be able to read what the tests build

# A shell ignores these for a job in the background, and the programs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.fixture
def launch():
    """Starts programs, and ends them and their descendants after the test."""
    with Launcher() as launcher:
        yield launcher


@pytest.fixture(scope="module")
def launch_shared():
    """As `launch`, for a fixture that a whole file shares."""
    with Launcher() as launcher:
        yield launcher


@pytest.fixture
def workdir(launch):
    """The programs' working directory. Unlike tmp_path, any user can write there."""
    return launch.directory
