"""The profiler lets go of a file once its code is gone, keeps its names, and can always answer."""

import os
import shutil
from pathlib import Path

import pytest

from harness import build, needs_root, wait_until
from harness.debuginfod import comments_beyond_stock_files

pytestmark = pytest.mark.both_placements


def busy_library(path, milliseconds=300):
    """It leaves out the start files, whose code has no debug information."""
    flags = ["-shared", "-fPIC", "-nostartfiles", f"-DBUSY_MS={milliseconds}"]
    return shutil.copy(build("names/busy.c", *flags), path)


class Loader:
    def __init__(self, launch, *prefix, flags=()):
        self.host = launch.run(*prefix, build("names/loader.c"), flags=["--hz", "250", *flags])
        self.orders = 0

    def order(self, *lines):
        for line in lines:
            self.host.send(line)
        self.orders += len(lines)
        wait_until(lambda: self.host.stdout.count("done") == self.orders, "the orders", timeout=120)

    def history(self):
        return self.host.profile(**{"from": "-5m"})

    def held(self):
        """What every thread of the family and the profiler has open or mapped."""
        found = []
        for pid in self.host.all_pids():
            for link in Path(f"/proc/{pid}/task").glob("*/fd/*"):
                try:
                    found.append(os.readlink(link))
                except FileNotFoundError:
                    pass
            found.append(Path(f"/proc/{pid}/maps").read_text())
        return "\n".join(found)


IN_A_CHILD = ["sh", "-c", '"$0"; true']


@pytest.mark.parametrize("prefix,orders,flags", [
    ([], ["run {}"], []), ([], ["load {}", "unload"], []), ([], ["load {}", "unload"], ["--heap"]),
    (IN_A_CHILD, ["load {}", "unload"], []),
], ids=["ended", "unloaded", "unloaded-with-heap", "unloaded-by-a-child"])
def test_file_is_let_go_and_its_names_stay(launch, workdir, prefix, orders, flags):
    loader = Loader(launch, *prefix, flags=flags)
    path = busy_library(workdir / "passing.so")
    for _ in range(2):
        loader.order(*(order.format(path) for order in orders))
        wait_until(lambda: "passing.so" not in loader.held(), "the file to be closed")
    os.unlink(path)
    profile = loader.history()
    assert profile.total("busy", "inlined_work") > 0.4e9, profile.describe()
    assert not any("passing.so" in name for name in profile.functions()), profile.describe()
    assert not any("passing.so" in comment for comment in profile.comments)


@needs_root
def test_file_system_can_be_unmounted_as_soon_as_its_program_ends(launch):
    """The file is held, as by a gatherer that is slow to name it, until umount has been refused."""
    host = launch.run("unshare", "--mount", build("names/unmounter.c"), wait=False)
    assert (host.wait(), host.stdout) == (0, "unmounted\n"), host.describe()


def test_open_request_holds_no_file(launch, workdir):
    loader = Loader(launch)
    path = busy_library(workdir / "passing.so")
    loader.host.begin("profile", seconds=600)
    loader.order(f"load {path}")
    assert loader.history().total("busy") > 0
    loader.order("unload")
    wait_until(lambda: "passing.so" not in loader.held(), "the file to be closed")


@pytest.mark.parametrize("prefix", [[], IN_A_CHILD], ids=["leader", "child"])
def test_more_libraries_than_descriptors(launch, workdir, prefix):
    loader = Loader(launch, "prlimit", "--nofile=128", *prefix)
    loader.order(*(f"load {busy_library(workdir / f'{i}.so', 10)}" for i in range(200)))
    profile = loader.history()
    assert len(profile.mappings) > 128
    assert profile.total("busy", "inlined_work") > 1.4e9, profile.describe()
    assert not any("locations" in comment for comment in
                   comments_beyond_stock_files(profile, workdir)), profile.comments


@pytest.mark.embedded_only("the program's limit does not bind a gatherer outside")
def test_profile_says_when_memory_was_too_short_for_debug_information(launch, workdir):
    loader = Loader(launch)
    macros = workdir / "large.h"
    macros.write_text("".join(f"struct s{i} {{ int {', '.join(f'm{j}' for j in range(200))}; }};\n"
                              for i in range(1500)))
    path = build("names/busy.c", "-shared", "-fPIC", "-DBUSY_MS=300", "-include", macros,
                 "-fno-eliminate-unused-debug-types")
    loader.order(f"load {path}", f"limit {16 << 20}")
    profile = loader.history()
    assert profile.total("busy") > 0.2e9 and "inlined_work" not in profile.functions()
    assert any(comment.startswith("Too little memory") for comment in profile.comments)
    loader.order(f"limit {1 << 30}")
    wait_until(lambda: "inlined_work" in loader.history().functions(), "inlined frames")
