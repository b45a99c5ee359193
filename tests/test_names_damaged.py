"""The symbolizer alone, on files that are damaged, changing, or too large for its memory."""

import itertools
import os
import random
import re
import struct
import threading

import pytest

from harness import build, run
from harness.named_files import assert_unnamed, copy, library, outer_of, patch, split_off_debug_file
from harness.names import build_id, converse, functions, look_up, symbols, tool


@pytest.mark.parametrize("compiler,flags", [("g++", "-gdwarf-4"), ("clang++", "-gdwarf-5"),
                                            ("g++", "-gz")])
def test_corrupt_files_still_get_an_answer(compiler, flags, tmp_path):
    original = build("names/shapes.cc", flags, compiler=compiler)
    intact, path = original.read_bytes(), tmp_path / "corrupt"
    sections = re.findall(r" [0-9a-f]{16} (\w{6}) (\w{6}) ", run("readelf", "-SW", original).stdout)
    parts = [(int(start, 16), int(size, 16)) for start, size in sections if int(size, 16)]
    parts = [(start, size) for start, size in parts if start + size <= len(intact)]
    parts += [(0, 1024), (len(intact) - 2048, 2048)]
    addresses = [f"{address:x}" for address in range(0x1000, 0x2400, 37)]
    command, chance = [tool(), path], random.Random(1)
    for _ in range(100):
        image = bytearray(intact)
        start, size = chance.choice(parts)
        for _ in range(chance.choice([1, 4, 32])):
            image[start + int(size * chance.random() ** 3)] = chance.choice(
                [0, 0x7f, 0x80, 0xff, chance.randrange(256)])
        path.write_bytes(image)
        assert converse(command, addresses).count("\n\n") >= len(addresses)


@pytest.mark.parametrize("flags,section,offset,data,shortfall", [
    ("-gz=none", ".debug_info", 4, b"\x06", "unsupported"),
    ("-gz=none", ".debug_info", 0, b"\xf0\xff\xff\x7f", "malformed"),
    ("-gz=none", ".debug_abbrev", 0, bytes(8), "malformed"),
    ("-gz=none", ".debug_line", 4, b"\x09", "unsupported"),
    ("-gz=none", ".debug_line", 0, b"\x50\0\0\0", "malformed"),
    ("-gz=zlib", ".debug_info", 0, b"\x07", "unsupported"),
    ("-gz=zlib", ".debug_info", 8, struct.pack("<Q", 1 << 60), "unsupported"),
    ("-gz=zlib", ".debug_info", 8, struct.pack("<Q", 1 << 30), "malformed"),
    ("-gz=zlib", ".debug_info", 26, b"\xff" * 8, "malformed"),
    ("-Wl,--compress-debug-sections=zstd", ".debug_info", 24, bytes(4), "malformed"),
])
def test_unreadable_debug_information_is_owned_up_to(flags, section, offset, data, shortfall,
                                                     tmp_path):
    path = copy(library(flags), tmp_path)
    outer = outer_of(path)
    patch(path, section, offset, data)
    answers = look_up(path, outer, shortfalls=[shortfall])
    assert {frames[-1].name for frames in answers.values()} == {"outer"}


@pytest.mark.parametrize("section", ["info", "abbrev", "line", "str", "line_str", "rnglists"])
def test_missing_section_is_owned_up_to(section, tmp_path):
    path = copy(build("names/shapes.cc", "-gdwarf-5"), tmp_path)
    run("objcopy", f"--remove-section=.debug_{section}", path)
    look_up(path, functions(path)["main"], shortfalls=["malformed"])


@pytest.mark.parametrize("section", [".debug_info", ".debug_line", ".debug_aranges", ".symtab",
                                     ".eh_frame", ".rela.dyn"])
def test_sections_of_a_terabyte(section, tmp_path):
    path = copy(library(), tmp_path)
    addresses = [f"{address:x}" for address in range(0x1000, 0x1200, 8)]
    patch(path, section, 32, struct.pack("<Q", 1 << 40), in_header=True)
    os.truncate(path, 1 << 41)
    assert converse([tool(), path], addresses).count("\n\n") == len(addresses)
    path.unlink()


@pytest.mark.parametrize("kind", ["fifo", "device", "directory", "truncated", "huge"])
def test_unusable_debug_file_is_refused(kind, tmp_path):
    path = copy(library("-Wl,--build-id=none"), tmp_path)
    outer = outer_of(path)
    debug = split_off_debug_file(path)
    if kind in ("truncated", "huge"):
        os.truncate(debug, debug.stat().st_size // 2 if kind == "truncated" else 1 << 40)
    else:
        debug.unlink()
        {"fifo": os.mkfifo, "directory": os.mkdir,
         "device": lambda link: os.symlink("/dev/zero", link)}[kind](debug)
    log = tmp_path / "calls"
    trace = ["strace", "-y", "-e", "trace=open,openat", "-o", log]
    assert_unnamed(look_up(path, outer, prefix=trace, shortfalls=["refused"]), path)
    read = [call for call in log.read_text().splitlines()
            if "O_PATH" not in call and call.endswith(f"<{debug.resolve()}>")]
    assert bool(read) == (kind in ("truncated", "huge"))
    if kind == "huge":
        debug.unlink()


def test_file_rewritten_while_it_is_read_gives_no_other_name(tmp_path):
    original, stale = library(), library("-Dinner=stale", "-Douter=other")
    path, outer = copy(original, tmp_path), outer_of(original)
    done = threading.Event()

    def rewrite():
        for contents in itertools.cycle([stale.read_bytes(), original.read_bytes()]):
            path.write_bytes(contents)
            if done.wait(0.001):
                return

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        output = converse([tool(), path, build_id(original)],
                          [line for address in outer for line in (f"{address:x}", "trim")] * 100)
    finally:
        done.set()
        writer.join()
    assert "stale" not in output and not re.search("^other", output, re.M)
    assert output.count("\n\n") == 200 * len(outer)


def repeated_units(directory, count):
    """A library of one C++ unit, many times over, with its sections compressed."""
    unit, path = directory / "unit.o", directory / "large.so"
    run("objcopy", "--remove-section=.group", "--keep-global-symbol=none",
        build("names/shapes.cc", "-c", "-fPIC", name="shapes.o"), unit)
    run("g++", "-shared", "-fuse-ld=lld", "-gz=zlib", *[unit] * count, "-o", path)
    return path


@pytest.mark.parametrize("option", ["--data", "--as"])
def test_symbol_tables_serve_when_memory_is_short(option, tmp_path):
    path = repeated_units(tmp_path, 150)
    addresses = sorted(span[len(span) // 2] for _, span in symbols(path) if span)[::10]
    wanted = look_up(path, addresses)
    least = next(mib for mib in range(2, 64) if run(
        "prlimit", f"{option}={mib << 20}", tool(), check=False).returncode == 2)
    short = look_up(path, addresses, prefix=["prlimit", f"{option}={least + 3 << 20}"],
                    shortfalls=["no memory"])
    assert [frames[-1].name for frames in short.values()] == [
        frames[-1].name for frames in wanted.values()]
    assert look_up(path, addresses, prefix=["prlimit", f"{option}={least + 32 << 20}"]) == wanted


def test_symbol_table_too_large_to_index_at_once(tmp_path):
    source, path = tmp_path / "many.s", tmp_path / "many.so"
    source.write_text("".join(f"f{i}: .fill 16\n.size f{i}, 16\n" for i in range(100000)))
    run("gcc", "-shared", "-nostdlib", source, "-o", path)
    first = functions(path)["f0"][0]
    chosen = [*range(0, 100000, 997), 5, 99999]
    answers = look_up(path, [first + 16 * i + 3 for i in chosen],
                      prefix=["prlimit", f"--data={4 << 20}"])
    assert [frames[0].name for frames in answers.values()] == [f"f{i}" for i in chosen]
