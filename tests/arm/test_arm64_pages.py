"""Pages of 16 and 64 KiB, for which Debian 12 has no kernel. qemu-user gives a program those."""

import os
import shutil

import pytest

from harness import BUILD, LOCAL, PREFIX, PRELOAD, ROOT, build, free_port, machine, run
from harness.scenarios import build_scenarios
from test_arm64_frames import build_frames, check_stacks
from test_unwind import sample_scenario

PROCESSORS = {16 << 10: "cortex-a72", 64 << 10: "max,pauth-impdef=on"}  # the first cannot sign
large_pages = pytest.mark.parametrize("page_bytes", PROCESSORS)


def qemu_user(page_bytes, *preloaded):
    # Named so that its signal stub counts as the system's, as the vDSO's does.
    shim = build("aarch64/qemu_user.c", "-shared", "-fPIC", name="linux-vdso-stand-in.so")
    # QEMU refuses system calls the spare end of a large page, which the loader allocates from
    # first. Having to copy a long variable makes it move on to whole pages.
    return ["qemu-aarch64", "-L", machine.sysroot, "-cpu", PROCESSORS[page_bytes], "-p", page_bytes,
            "-E", "GLIBC_TUNABLES=" + "x" * page_bytes,
            "-E", "LD_PRELOAD=" + ":".join(map(str, [*preloaded, shim]))]


def profiled(launch, page_bytes, program):
    # QEMU does not list a mapping whose last page is only partly in its file.
    program = shutil.copy(program, launch.directory)
    os.truncate(program, os.path.getsize(program) + page_bytes)
    address = f"127.0.0.1:{free_port()}"
    host = launch.plain(*qemu_user(page_bytes, PRELOAD), program, address=address, on=LOCAL,
                        env={"PPROFD_LISTEN": address, "PPROFD_HZ": 1000})
    host.wait_for_port()
    return host


def test_rules_agree_with_libdw():
    archives = [BUILD / f".libs/lib{name}.a"
                for name in ("tables", "unwinder", "walker", "channel", "base")]
    program = build(ROOT / "tests/unit/rules.c", *archives, "-ldw", "-lelf", "-lcmocka",
                    "-lunwind-generic", "-lunwind", "-lz", "-lzstd", "-llzma")
    # Debian 12's libraries do not sign their return addresses, but this build does.
    output = run(*qemu_user(16 << 10), program, PREFIX / "lib/pprofd/web.so", timeout=500,
                 on=LOCAL).stdout
    assert output.count(" irregular\n") == 4, output


@large_pages
def test_frames_without_tables(launch, page_bytes):
    host = profiled(launch, page_bytes, build_frames())
    assert host.order("page_bytes") == page_bytes
    assert host.order("signs") == (page_bytes == 64 << 10)
    check_stacks(host, "into_untabled_leaves", ("untabled_leaf",), ("untabled_leaf_with_locals",))


@large_pages
@pytest.mark.parametrize("name", ["large_frame", "unloaded", "signal_handler", "plt", "too_deep"])
def test_scenario(launch, page_bytes, name):
    host = profiled(launch, page_bytes, build_scenarios("unwind/main.c", "-fomit-frame-pointer",
                                                        compiler="gcc"))
    sample_scenario(host, name)
    sample_scenario(host, name, until=lambda cold, warm: warm > cold or name == "unloaded")
