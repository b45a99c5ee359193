"""`pprofd attach` finds debug files in the root of a process that has one of its own."""

import os
import re
import signal
from pathlib import Path

import pytest

from harness import PPROFD, Profile, free_port, needs_root, run, wait_until
from harness.debuginfod import STACK, strip, with_supplement
from harness.named_files import SOURCES, copy, program
from harness.names import build_id
from harness.process import cpu_seconds, needs_perf_events, skip_unless_mountable

pytestmark = [needs_root, needs_perf_events]


def by_build_id(root, path):
    identity = build_id(path)
    place = root / f"usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug"
    place.parent.mkdir(parents=True, exist_ok=True)
    return place


def link_by_build_id(root, path):
    """Each link leads nowhere if it is followed from our root."""
    strip(path, root / "store/files")
    (root / "up").symlink_to("../" * 30 + "store")
    by_build_id(root, path).symlink_to("/up/files/../files/inlined.debug")


def debug_link(root, path):
    debug = strip(path, root / "usr/lib/debug/opt/app")
    run("objcopy", f"--add-gnu-debuglink={debug}", path)
    by_build_id(root, path).symlink_to(by_build_id(root, path).name)


def supplement(root, path):
    """Its name is relative to the real debug file."""
    with_supplement(path, root / "store/.dwz/shared", "../.dwz/shared")
    link_by_build_id(root, path)


def split_dwarf(root, path):
    build = root / "build"
    build.mkdir()
    run("gcc", "-O2", "-g", "-gsplit-dwarf", f"-fdebug-prefix-map={build}=/build", "-c",
        SOURCES / "inlined.c", SOURCES / "main.c", cwd=build)
    run("gcc", "inlined.o", "main.o", "-o", path, cwd=build)


def start_inside(launch, workdir, way, arrange):
    root = workdir / "root"
    (root / "opt/app").mkdir(parents=True)
    path = copy(program(), root / "opt/app")
    for library in re.findall(r"(/\S+) \(0x", run("ldd", path).stdout):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        copy(library, root / library[1:])
    arrange(root, path)
    if way == "chroot":
        target = launch.plain("chroot", root, "/opt/app/inlined")
    else:
        skip_unless_mountable("tmpfs", root)
        script = 'mount --bind "$0" "$0" && cd "$0" && pivot_root . . && exec /opt/app/inlined'
        target = launch.plain("unshare", "--mount", "sh", "-c", script, root,
                              env={"PATH": os.environ["PATH"] + ":/usr/sbin"})
    target.wait_for_output("ready")
    return target


@pytest.mark.parametrize("way", ["namespace", "chroot"])
@pytest.mark.parametrize("arrange", [link_by_build_id, debug_link, supplement, split_dwarf])
def test_debug_files_inside(launch, workdir, way, arrange):
    target = start_inside(launch, workdir, way, arrange)
    address = f"127.0.0.1:{free_port()}"
    profiler = launch.plain(PPROFD, "attach", "--hz", 250, "--listen", address, target.pid,
                            address=address)
    profiler.wait_for_port()
    for _ in range(2):  # the second time, the files are opened again
        profile = wait_until(lambda: (profile := profiler.profile(seconds=0.1)).total() >
                             profile.total("[unsampled]") and profile, "a sample")
        # This function of libc is named only by a debug file in our own root.
        assert profile.total("__libc_start_call_main", *STACK), profile.describe()


def test_names_outlast_the_container(launch, workdir):
    target = start_inside(launch, workdir, "namespace", supplement)
    address = f"127.0.0.1:{free_port()}"
    profiler = launch.plain(PPROFD, "attach", "--hz", 250, "--seconds", 300, "--output", "cpu",
                            "--listen", address, target.pid, address=address)
    profiler.wait_for(lambda: "profiles of process" in profiler.stderr, "it to attach")
    began = cpu_seconds(target.pid)
    wait_until(lambda: cpu_seconds(target.pid) > began + 0.2, "it to work")
    os.kill(target.pid, signal.SIGKILL)
    assert profiler.wait() == 0
    profile = Profile(Path(workdir / "cpu").read_bytes())
    assert profile.share(*STACK) > 0.5, profile.describe()
