"""Python's own tests of threads, signals and processes give the same results under the profiler."""

import contextlib
import http.client
from xml.etree import ElementTree

import pytest

from harness import NOBODY, run

PYTHON = "/usr/bin/python3"
OUTCOMES = {"error", "failure", "skipped"}


def results(host, report):
    assert report.exists(), host.describe()
    return {(case.get("name"), *sorted({child.tag for child in case} & OUTCOMES))
            for case in ElementTree.parse(report).iter("testcase")}


@pytest.mark.slow
@pytest.mark.parametrize("module", ["test_threading", "test_signal", "test_subprocess", "test_os"])
def test_same_results(launch, workdir, module):
    if run(PYTHON, "-c", "import test.test_os", check=False).returncode != 0:
        pytest.skip("Python's test suite is missing; scripts/test --slow installs it")
    command = [PYTHON, "-m", "test", "-W", module, "--junit-xml"]
    plain = launch.plain(*command, workdir / "plain.xml", user=NOBODY)
    plain.wait(400)
    profiled = launch.run(*command, workdir / "profiled.xml", user=NOBODY, flags=["--hz", 1000])
    samples = 0
    while profiled.popen.poll() is None:
        with contextlib.suppress(ConnectionError, http.client.HTTPException):  # as it ends
            samples += profiled.profile(seconds=1).total(type="samples")
    assert samples > 0
    expected = results(plain, workdir / "plain.xml")
    assert len(expected) > 40
    assert results(profiled, workdir / "profiled.xml") == expected
    assert profiled.wait() == plain.wait()
