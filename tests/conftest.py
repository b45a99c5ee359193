"""The fixtures that every test may use."""

import os
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import EMBEDDED, SUPERVISED, Launcher  # noqa: E402
from harness.cgroups import memory_cgroup  # noqa: E402

os.umask(0o022)  # programs run as another user must be able to read what the tests build

# gdb, valgrind and others would ask the servers that a login shell may have set, and the user's own
# cache would name what the tests expect to have no name.
for variable in [name for name in os.environ if name.startswith("DEBUGINFOD_")]:
    del os.environ[variable]
os.environ.update(DEBUGINFOD_URLS="", DEBUGINFOD_CACHE_PATH="/dev/null/no-cache")

# A shell ignores these for a job in the background, and the programs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


def pytest_generate_tests(metafunc):
    marker = metafunc.definition.get_closest_marker
    if marker("both_placements") and "placement" in metafunc.fixturenames and not (
            marker("embedded_only")):
        metafunc.parametrize("placement", [EMBEDDED, SUPERVISED])


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """Slow are what `slow_with` picks, and a second placement unless `always_both` picks it."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}

        def is_picked_by(mark):
            return any(all(parameters[name] == value for name, value in marker.kwargs.items())
                       for marker in item.iter_markers(mark))

        is_second = (item.get_closest_marker("both_placements") and
                     parameters.get("placement") == SUPERVISED)
        if is_picked_by("slow_with") or is_second and not is_picked_by("always_both"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def placement():
    """Where `launch.run` puts the gatherer."""
    return EMBEDDED


@pytest.fixture
def launch(placement):
    """Starts programs, and ends them and their descendants after the test."""
    with Launcher(placement) as launcher:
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


@pytest.fixture
def limited_cgroup():
    """Name it before `launch`, so that the processes in it are gone when it is removed."""
    with memory_cgroup() as procs:
        yield procs
