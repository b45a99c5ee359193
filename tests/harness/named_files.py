"""Files made from programs/names/, ways to strip and damage them, and the names that they hold."""

import re
import shutil
import struct
from pathlib import Path

import pytest

from .names import functions
from .paths import ROOT
from .process import run, wait_until
from .programs import build

SOURCES = ROOT / "tests/programs/names"
LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6").resolve()
LINKERS = ["bfd", "gold", "lld", "mold"]


def with_linker(linker, value):
    """A test's parameter that needs this linker."""
    missing = linker == "gold" and not shutil.which("ld.gold")
    return pytest.param(value, marks=pytest.mark.skipif(
        missing, reason="binutils no longer comes with gold"))


def line_of(words):
    lines = (SOURCES / "inlined.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {words} */" in line)


def program(*flags, compiler=None):
    unit = build("names/inlined.c", "-c", *flags, compiler=compiler, name="inlined.o")
    return build("names/main.c", unit, *flags, compiler=compiler, name="inlined")


def library(*flags):
    return build("names/inlined.c", "-shared", "-fPIC", *flags, name="libinlined.so")


def copy(path, directory):
    return Path(shutil.copy(path, directory))


def outer_of(path):
    return next(span for name, span in functions(path).items() if name.startswith("outer"))


def names_in(answers):
    return {tuple(frame.name for frame in frames) for frames in answers.values()}


def assert_fully_named(answers):
    expected = [("inner", line_of("inner works"), line_of("inner starts")),
                ("middle", line_of("middle calls"), line_of("middle starts")),
                ("outer", line_of("outer calls"), line_of("outer starts"))]
    assert expected in [[(frame.name, frame.line, frame.start_line) for frame in frames]
                        for frames in answers.values()], answers
    for frames in answers.values():
        assert frames[-1].name == "outer"
        assert all(frame.line < line_of("outer calls") + 3 for frame in frames), frames
        assert {frame.file for frame in frames} == {str(SOURCES / "inlined.c")}


def assert_unnamed(answers, path):
    assert names_in(answers) == {(f"{path.name}+{min(answers):#x}",)}


def assert_runs_in(host, *stack):
    """Judges 25 samples or more, however long a starved host takes to give them."""
    profiles = []

    def sampled_ns():
        return sum(profile.total() - profile.total("[unsampled]") for profile in profiles)

    def enough():
        profile = host.profile(seconds=0.3)
        if not profile.hurried:
            profiles.append(profile)
        return sampled_ns() >= 0.25e9

    wait_until(enough, "enough samples", timeout=60)
    named_ns = sum(profile.total(*stack) for profile in profiles)
    assert named_ns > 0.9 * sampled_ns(), "\n".join(profile.describe() for profile in profiles)


def split_off_debug_file(path):
    debug = path.with_suffix(".debug")
    run("objcopy", "--only-keep-debug", path, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", path)
    return debug


def section_header(image, path, name):
    """Where a section's header is, and then its contents."""
    index = int(re.search(rf"\[ *(\d+)\] {name} ", run("readelf", "-SW", path).stdout)[1])
    header = struct.unpack_from("<Q", image, 0x28)[0] + 64 * index
    return header, struct.unpack_from("<Q", image, header + 24)[0]


def patch(path, section, offset, data, in_header=False):
    image = bytearray(path.read_bytes())
    start = section_header(image, path, section)[0 if in_header else 1] + offset
    image[start:start + len(data)] = data
    path.write_bytes(image)
