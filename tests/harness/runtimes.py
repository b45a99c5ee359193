"""Finds the interpreters that the tests of other runtimes need."""

import os
import shutil
from pathlib import Path

import pytest

from .linking import LINK_FLAGS
from .paths import ROOT
from .process import run
from .programs import build

PROGRAMS = ROOT / "tests/programs/runtimes"
PYTHON_VERSIONS = ["3.11", "3.12", "3.13", "3.14"]


def find_program(name):
    """Looks in the directories of PPROFD_TEST_PATH, then in PATH, and else skips the test."""
    path = os.pathsep.join([os.environ.get("PPROFD_TEST_PATH", ""), os.defpath, os.environ["PATH"]])
    found = shutil.which(name, path=path)
    # A version manager's shim can be there for a version that is not switched on.
    if not found or "/shims/" in found and run(found, "--version", check=False).returncode != 0:
        pytest.skip(f"{name} is missing; see 'Testing other interpreters' in docs/runtimes.md")
    return found


def build_linked(source):
    return build(source, *LINK_FLAGS)


def perf_map(process):
    return Path(f"/tmp/perf-{process.pid}.map")
