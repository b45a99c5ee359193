"""Finds the interpreters that the tests of other runtimes need, and profiles them."""

import os
import shutil
from pathlib import Path

import pytest

from .linking import LINK_FLAGS
from .paths import ROOT
from .process import run, wait_until
from .programs import build

PROGRAMS = ROOT / "tests/programs/runtimes"


def _systems_first(program, versions):
    """Debian's `ruby` is a link to such a name as ruby3.1."""
    own = os.path.realpath(f"/usr/bin/{program}")
    return sorted(versions, key=lambda version: not own.endswith(version))


PYTHON_VERSIONS = _systems_first("python3", ["3.11", "3.12", "3.13", "3.14", "3.13t", "3.14t"])
NODE_VERSIONS = ["18", "20", "22", "24"]
RUBY_VERSIONS = _systems_first("ruby", ["3.1", "3.2", "3.3", "3.4", "4.0"])


def find_program(name):
    """Looks among the system's programs, in the directories of PPROFD_TEST_PATH and in PATH, and
    else skips the test."""
    path = os.pathsep.join([os.defpath, os.environ.get("PPROFD_TEST_PATH", ""), os.environ["PATH"]])
    found = shutil.which(name, path=path)
    # A version manager's shim can be there for a version that is not switched on.
    if not found or "/shims/" in found and run(found, "--version", check=False).returncode != 0:
        pytest.skip(f"{name} is missing; see 'Testing other interpreters' in docs/runtimes.md")
    return found


def find_version(directory, name):
    """One of several versions of a program, by the name that scripts/fetch-interpreters gives its
    directory; or else skips the test."""
    for path in map(Path, os.environ.get("PPROFD_TEST_PATH", "").split(os.pathsep)):
        if path.parent.name == directory and (path / name).exists():
            return str(path / name)
    pytest.skip(f"{directory} is missing; see 'Testing other interpreters' in docs/runtimes.md")


def find_ruby(version):
    """The first is the system's."""
    if version == RUBY_VERSIONS[0]:
        return find_program(f"ruby{version}")
    return find_version(f"ruby{version}", "ruby")


def build_linked(source):
    return build(source, *LINK_FLAGS)


def gather(host, samples, *names):
    """A profile of at least this many samples, however busy the machine is. It begins once these
    functions have been seen, so that it has nothing of the program's start."""
    wait_until(lambda: host.profile(seconds=0.05).select(*names), f"a sample in {names}")
    seconds = samples / 800
    while (profile := host.profile(seconds=seconds)).total(type="samples") < samples:
        assert seconds < 25, profile.describe()
        lacking = samples / max(profile.total(type="samples"), samples / 4)
        seconds = min(25, round(1.5 * lacking * seconds, 2))
    return profile


def history(host, since="-5m"):
    """All that has been sampled. The history is kept by whole seconds."""
    host.profile(seconds=1)
    return host.profile(**{"from": since, "to": "now"})


def perf_map(process):
    return Path(f"/tmp/perf-{process.pid}.map")
