"""Finds JDKs, and builds the Java programs that the tests run on all of them."""

import functools
import hashlib
import os
import re
import shutil
from pathlib import Path

import pytest

from .paths import cache_directory, locked
from .process import run
from .programs import build
from .runtimes import PROGRAMS

SOURCES = PROGRAMS / "hotspot"
VERSIONS = [11, 17, 21, 25]


@functools.cache
def version_of(home):
    return int(re.search(r"\d+", run(home / "bin/java", "-fullversion").stderr)[0])


def jdks():
    """Each JDK's directory and version: the system's first, then those of PPROFD_TEST_PATH."""
    for directory in [os.defpath, *os.environ.get("PPROFD_TEST_PATH", "").split(os.pathsep)]:
        javac = shutil.which("javac", path=directory)
        if javac:
            home = Path(javac).resolve().parents[1]
            yield home, version_of(home)


def find_jdk(version=None):
    """The directory of that version, or of the first that pprofd reads. Else it skips the test."""
    for home, found in jdks():
        if found == version or not version and found in VERSIONS:
            return home
    pytest.skip(f"JDK {version or ''} is missing; see scripts/fetch-interpreters")


def classes():
    sources = sorted(SOURCES.glob("*.java"))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    directory = cache_directory() / f"java-{digest.hexdigest()[:15]}"
    directory.mkdir(exist_ok=True)
    with locked(directory / "lock"):
        if not (directory / "built").exists():
            run(find_jdk() / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8",
                "--release", 11, "-d", directory, *sources, timeout=300)
            (directory / "built").touch()
    return directory


def java(jdk, program, *arguments, options=()):
    """The command for one of the programs."""
    return [jdk / "bin/java", *options, "-cp", classes(), f"example.{program}", *arguments]


def workload(jdk, options=()):
    library = build(SOURCES / "natives.c", "-shared", "-fPIC", name="natives.so")
    return java(jdk, "Workload", library, options=options)
