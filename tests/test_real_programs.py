"""Real programs print the same and end alike with the profiler and without. See real/prelude.bash.

scripts/compare-hosts runs them all; scripts/test, the quick ones.
"""

import contextlib
import difflib
import http.client
import os
import re
import shlex
import shutil
import time

import pytest

from harness import PPROFD, ROOT, free_port, run
from harness.paths import cache_directory

CASES = ROOT / "tests/real"
MODES = {"plain": ["--hz=1000"], "heap-locks": ["--heap", "--locks"],
         "supervised": ["--supervise", "--hz=1000", "--heap", "--locks"]}
ROUTES = ["profile?seconds=0.1", "threads?debug=2", "wall?seconds=0.1", "heap", "mutex"]
SECONDS_MAX = 600
PATH = ":".join(filter(None, [os.environ["PATH"], "/usr/sbin:/sbin",
                              os.environ.get("PPROFD_TEST_PATH")]))


def heading(case, name):
    found = re.search(f"^# {name}: (.*)", case.read_text(), re.MULTILINE)
    return found[1] if found else ""


def is_present(need):
    if need == "root":
        return os.getuid() == 0
    if need.startswith("test."):
        return run("/usr/bin/python3", "-c", f"import {need}", check=False).returncode == 0
    return shutil.which(need, path=PATH)


def scrape_until_the_end(shell):
    """Between one program and the next, nothing listens."""
    deadline = time.monotonic() + SECONDS_MAX
    while shell.popen.poll() is None:
        assert time.monotonic() < deadline, f"it hangs: {shell.describe()}"
        with contextlib.suppress(OSError, http.client.HTTPException):
            for route in ROUTES:
                shell.get(route)
        time.sleep(0.02)


def transcript(launch, case, flags):
    """What a case prints under `pprofd run FLAGS`; with None for flags, by itself."""
    directory, launcher = launch.directory / "case", launch.directory / "launcher"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    directory.chmod(0o777)
    address = f"127.0.0.1:{free_port()}"
    prefix = [] if flags is None else [PPROFD, "run", f"--listen={address}", *flags, "--"]
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, prefix))} "$@"\n')
    launcher.chmod(0o755)
    shell = launch.plain(
        "bash", "-c", 'exec </dev/null; . "$CASES/prelude.bash"; set -e; . "$0"', case,
        cwd=directory, address=address,
        env={"CASES": CASES, "LAUNCHER": launcher, "PATH": PATH, "LC_ALL": "C.UTF-8",
             "GOCACHE": cache_directory() / "go", "GIT_CONFIG_GLOBAL": os.devnull})
    scrape_until_the_end(shell)
    text = f"{shell.stdout}-- standard error --\n{shell.stderr}-- status {shell.wait()} --\n"
    return re.sub(r"pprofd: profiles at http://\S+\r?\n", "", text)


def marked(case):
    marks = [] if heading(case, "quick") else [pytest.mark.slow]
    return pytest.param(case, id=case.stem, marks=marks)


@pytest.mark.parametrize("case", [marked(case) for case in sorted(CASES.glob("*.sh"))])
def test_program(launch, case):
    if missing := [need for need in heading(case, "needs").split() if not is_present(need)]:
        pytest.skip(f"{case.stem} needs {' '.join(missing)}")
    expected = transcript(launch, case, None)
    assert expected.endswith("-- status 0 --\n") and not re.search(r": 12[67]\]", expected), (
        f"the case fails without the profiler:\n{expected}")
    differences = {}
    for mode, flags in MODES.items():
        profiled = transcript(launch, case, flags)
        if difference := "".join(difflib.unified_diff(
                expected.splitlines(True), profiled.splitlines(True), "alone", mode, n=1)):
            differences[mode] = difference
    if differences and heading(case, "threads") and "supervised" not in differences:
        pytest.xfail(heading(case, "threads"))
    if differences:
        pytest.fail("\n".join(differences.values()), pytrace=False)
