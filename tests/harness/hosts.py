"""Runs one of the awkward programs in tests/hosts/ under the profiler, while scraping it."""

import os
import re
import shutil

import pytest

from .machines import machine
from .paths import ROOT
from .process import NOBODY
from .programs import build

DIRECTORY = ROOT / "tests/hosts"
SECONDS = float(os.environ.get("PPROFD_HOST_SECONDS", 0.75))
HIGHEST_HZ = 1000 if machine.emulated else 5000  # where each sample takes many times as long
PATIENCE_SECONDS = 40  # for a starved host to show its function

# Serving needs a process that may start threads.
UNSCRAPED = {"unshare_pid"}
AS_ROOT = {"drop_privileges", "keep_capabilities"}
ALONE = {"low_limits"}  # it counts on a quota that all of a user's processes share

SOURCES = {path.stem: path for path in sorted(DIRECTORY.glob("*.c*")) if path.stem != "plugin"}
HOSTS = [pytest.param(name, marks=[pytest.mark.alone] * (name in ALONE)) for name in SOURCES]


def install(name, directory, build=build):
    """Builds a host, and puts it in `directory` with any plugins that it loads."""
    if name == "dlopen_churn":
        for variant in "ab":
            shutil.copy(build(DIRECTORY / "plugin.c", "-shared", "-fPIC", f"-DVARIANT={variant}",
                              name=f"plugin_{variant}.so"), directory)
    return shutil.copy(build(SOURCES[name], "-ldl", "-lm"), directory)


def check_host(launch, name, flags=(), routes=(), build=build, **options):
    """The host must print "ok", answer every scrape, and show NAME_work in its CPU profile.

    `flags` go to `pprofd run`. `routes`, such as "wall?seconds=0.3", are scraped as well.
    `build` compiles it. Other options are those of `launch.run`.
    """
    release = launch.directory / "release"
    release.write_bytes(b"\0")
    host = launch.run(install(name, launch.directory, build), SECONDS, release,
                      flags=["--hz", HIGHEST_HZ, *flags], wait=name not in UNSCRAPED,
                      user=_user(name), **options)
    last = None
    if name not in UNSCRAPED:
        _scrape(host, f"{name}_work", routes)
        last = host.begin(seconds=60)  # the host must be able to end with a request open
    machine.overwrite(release, "y")
    assert host.wait(SECONDS + PATIENCE_SECONDS) == 0, host.describe()
    if last:
        last.connection.close()
    assert host.stdout.splitlines()[-1:] == ["ok"], host.describe()
    assert "FAIL" not in host.stderr, host.describe()
    if skipped := re.search("^skipped (.*)", host.stdout, re.MULTILINE):
        pytest.skip(f"{name} passed without {skipped[1]}")


def _user(name):
    if name in AS_ROOT or not NOBODY:
        return None
    return "daemon" if name in ALONE else NOBODY  # a user that no other test has


def _scrape(host, function, routes):
    is_enough, is_late = machine.deadline(SECONDS), machine.deadline(PATIENCE_SECONDS)
    seen = False
    while not seen or not is_enough():
        request = host.request("profile", seconds=0.4)
        for route in routes:
            response = host.get(route)
            assert response.status == 200, f"{route}: {response.body[:500]}"
        host.metrics()
        profile = request.profile()
        seen = seen or function in profile.functions()
        assert seen or not is_late(), f"{function} is not in the profile:\n{profile.describe()}"
