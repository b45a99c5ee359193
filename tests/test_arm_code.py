"""The reader of 32-bit ARM code against objdump and the compilers' own tables, at every
instruction. It needs a cross compiler, but no emulator."""

import os
import shutil
from pathlib import Path

import pytest

from harness import ROOT, build, run

TARGET = "arm-linux-gnueabihf"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which(f"{TARGET}-gcc-12"),
                                                   reason="no cross compiler for armhf")]

PORTABLE = "decode_arm decode_thumb decoding exidx exits landmarks paths reader state survey text"
READER = [ROOT / f"collector/unwind/arm/{name}.c" for name in PORTABLE.split()]
COMPILERS = {"gcc": [f"{TARGET}-gcc-12"], "clang": ["clang", f"--target={TARGET}", "-fuse-ld=lld"]}
BUILDS = ["gcc -O2 -mthumb -funwind-tables", "gcc -O2 -mthumb", "gcc -O2 -marm -funwind-tables",
          "gcc -Os -mthumb", "gcc -O0 -mthumb", "gcc -O2 -marm -mcpu=cortex-a15 -mfpu=neon",
          "clang -O2 -mthumb -funwind-tables", "clang -O2 -marm", "clang -O0 -marm"]


def compare(file, tmp_path, *, labelled=None, debug_file=None):
    """`labelled` is a copy with the symbols that tell objdump which bytes are code."""
    tool = build("arm/compare_code.c", *READER, ROOT / "collector/base/buffer.c",
                 ROOT / "collector/base/pages.c", "-ldw", "-lelf")
    listing = tmp_path / "listing"
    listing.write_text(run(f"{TARGET}-objdump", "-d", labelled or file, timeout=120).stdout)
    output = run(tool, file, listing, debug_file or file, timeout=300).stdout
    counts = {name: int(count) for name, count in
              (word.split("=") for word in output.splitlines()[-1].split())}
    print(output)
    assert counts["tabled"] > counts["instructions"] * 0.9 > 3000
    assert counts["misdecoded"] == counts["misread_exidx"] == counts["wrong_modes"] == 0
    assert counts["unread"] <= counts["instructions"] / 200
    assert counts["unsure_modes"] <= counts["modes"] / 50
    return counts


@pytest.mark.parametrize("command", BUILDS)
def test_compiled_code(command, tmp_path):
    compiler, *flags = command.split()
    run(*COMPILERS[compiler], *flags, "-g", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{ROOT}",
        *READER, ROOT / "tests/programs/arm/frames.c", "-o", tmp_path / "code.so", timeout=300)
    counts = compare(tmp_path / "code.so", tmp_path)
    # For a Cortex-A15, GCC saves registers in several steps, and describes them all at the first.
    assert counts["misread_frames" if "cortex-a15" in command else "misread"] == 0
    assert "-funwind-tables" not in flags or counts["exidx_calls"] > counts["calls"] * 0.9


def test_c_library(tmp_path):
    sysroot = Path(os.environ.get("PPROFD_SYSROOT", ROOT / "build-arm/armhf/sysroot"))
    library = sysroot / f"lib/{TARGET}/libc.so.6"
    if not library.exists():
        pytest.skip("no sysroot; scripts/test-arm armhf makes one")
    digits = run("readelf", "-n", library).stdout.partition("Build ID: ")[2].split()[0]
    debug_file = sysroot / f"usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug"
    run("eu-unstrip", library, debug_file, "-o", tmp_path / "labelled")
    counts = compare(library, tmp_path, labelled=tmp_path / "labelled", debug_file=debug_file)
    # The tables of strcmp, vfork and two more in assembly leave out pushes and reloads.
    assert counts["misread"] <= 30
