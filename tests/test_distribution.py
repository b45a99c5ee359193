"""The main job runs from the tarball and from a clone, installed outside the sources."""

import os
import shutil

import pytest

from harness import BUILD, ROOT, run
from harness.main_job import check_main_job
from harness.paths import locked

MAKE = ["make", f"-j{os.cpu_count()}"]
BUILD_SECONDS_MAX = 840


def install_and_check(launch, sources, *options):
    prefix = launch.directory / "prefix"
    run("./configure", f"--prefix={prefix}", *options, cwd=sources)
    run(*MAKE, cwd=sources, timeout=BUILD_SECONDS_MAX)
    run("make", "install", cwd=sources)
    shutil.rmtree(sources)
    check_main_job(launch, prefix / "bin/pprofd")


def tracked_files():
    if not (ROOT / ".git").exists():
        pytest.skip("the sources are not a git checkout")
    return set(run("git", "ls-files", cwd=ROOT).stdout.splitlines())


def make_tarball(target):
    run(*MAKE, target, cwd=BUILD, timeout=BUILD_SECONDS_MAX)
    return max(BUILD.glob("pprofd-*.tar.gz"), key=os.path.getmtime)


@pytest.fixture
def unpacked(workdir):
    sources = workdir / "sources"
    sources.mkdir()
    with locked(BUILD / "dist.lock"):
        run("tar", "-xf", make_tarball("dist"), "--strip-components=1", "-C", sources)
    return sources


def test_tarball_has_every_tracked_file(unpacked):
    assert not {name for name in tracked_files()
                if not (unpacked / name).exists() and not name.endswith(".gitignore")}


@pytest.mark.slow
def test_main_job_from_the_tarball(launch, unpacked):
    # These shorten the build: libtool starts a shell for each file, and bash is slow to start it.
    install_and_check(launch, unpacked, "CFLAGS=-O0", "CONFIG_SHELL=/bin/dash",
                      "--disable-dependency-tracking")


@pytest.mark.slow
def test_main_job_from_a_clone(launch, workdir):
    tracked_files()
    run("git", "clone", "--quiet", ROOT, workdir / "sources")
    run("autoreconf", "-fi", cwd=workdir / "sources")
    install_and_check(launch, workdir / "sources")


@pytest.mark.slow
def test_distcheck():
    with locked(BUILD / "dist.lock"):
        make_tarball("distcheck")
