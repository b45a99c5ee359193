"""The symbolizer alone, on sound files of every kind."""

import collections
import os
import random
import re
import shutil
import struct
from pathlib import Path

import pytest

from harness import build, run
from harness.named_files import (LIBC, LINKERS, SOURCES, assert_fully_named, assert_unnamed,
                                 copy, library, line_of, names_in, outer_of, program,
                                 split_off_debug_file, with_linker)
from harness.names import build_id, functions, look_up, oracle, symbols

COLLECT = ["-ffunction-sections", "-Wl,--gc-sections"]


@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "-static"])
@pytest.mark.parametrize("linker", [with_linker(linker, linker) for linker in LINKERS])
def test_linkers(linker, kind):
    unit = build("names/inlined.c", "-c", *COLLECT, name="inlined.o")
    path = build("names/main.c", unit, f"-fuse-ld={linker}", kind, *COLLECT)
    assert_fully_named(look_up(path, outer_of(path)))


@pytest.mark.parametrize("compiler,flags", [
    ("gcc", "-gdwarf-2"), ("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-5 -gdwarf64"), ("gcc", "-flto"),
    ("gcc", "-gz=zlib"), ("gcc", "-gz=zlib-gnu"), ("gcc", "-Wl,--compress-debug-sections=zstd"),
    ("clang", "-gdwarf-4"), ("clang", "-gdwarf-5 -ffunction-sections"),
    ("clang", "-flto=thin -fuse-ld=lld"),
])
def test_debug_formats(compiler, flags):
    path = program(*flags.split(), compiler=compiler)
    assert_fully_named(look_up(path, outer_of(path)))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_split_dwarf_keeps_lines_without_its_files(compiler, tmp_path):
    path = tmp_path / "split"
    run(compiler, "-O2", "-g", "-gsplit-dwarf", SOURCES / "main.c", SOURCES / "inlined.c",
        "-o", path, cwd=tmp_path)
    parts = list(tmp_path.glob("*.dwo"))
    assert parts
    for part in parts:
        part.unlink()
        os.mkfifo(part)
    answers = look_up(path, outer_of(path), shortfalls=["split"])
    assert {frames[-1].name for frames in answers.values()} == {"outer"}
    assert line_of("inner works") in {frames[0].line for frames in answers.values()}


def places(frames):
    """Without directories, since LLVM 14 repeats a relative one."""
    return [(os.path.basename(frame.file) if frame.line else "", frame.line) for frame in frames]


def is_alias(one, other):
    """Of a function of C, where LLVM gives the outer one its symbol and the inner its own name."""
    short, long = sorted((frame.system_name for frame in (one, other)), key=len)
    return not short.startswith(("_Z", "_R")) and long.endswith(short.lstrip("_"))


def without_own_parts(frames):
    """LLVM shows a function that GCC split, and joined again, as calling itself at its name."""
    return frames[:1] + [
        caller for callee, caller in zip(frames, frames[1:])
        if not (caller.line == caller.start_line == callee.start_line and
                caller.file == callee.file and
                (callee.line != callee.start_line or is_alias(caller, callee)))]


def assert_agrees_with_llvm(path, original, count):
    every = sorted({address for span in functions(original).values() for address in span})
    addresses = random.Random(1).sample(every, min(count, len(every)))
    ours, theirs = look_up(path, addresses), oracle(original, addresses)
    if path.name != "orbit":  # rustc outlines no parts, and one generic's instances look like them
        theirs = {address: without_own_parts(frames) for address, frames in theirs.items()}
    assert sum(len(frames) > 1 for frames in ours.values()) > len(addresses) / 10
    starts = collections.Counter(span for _, span in symbols(original))
    for address in addresses:
        if not ours[address][0].file and any(frame.line for frame in theirs[address]) and any(
                count > 1 and address in span for span, count in starts.items()):
            assert len(ours[address]) == 1 and path.name == "orbit"  # rustc merges functions
            continue
        assert places(ours[address]) == places(theirs[address]), hex(address)
        for our, their in zip(ours[address][:-1], theirs[address]):
            if re.match("_[ZR]", their.system_name):
                assert our.system_name.startswith(their.system_name), hex(address)
            assert our.start_line == their.start_line, hex(address)
    return ours


def compress(method):
    return lambda path: run("objcopy", f"--compress-debug-sections={method}", path)


def share_through_dwz(path):
    twin = copy(path, path.with_name("twin"))
    run("dwz", "-m", "shared.debug", "-M", "shared.debug", path, twin, cwd=path.parent)


def share_split_and_compress(path):
    share_through_dwz(path)
    compress("zlib")(path.with_name("shared.debug"))
    compress("zstd")(path)
    split_off_debug_file(path)


def drop_aranges(path):
    run("objcopy", "--remove-section=.debug_aranges", path)


@pytest.mark.parametrize("compiler,flags,change", [
    ("g++", "-gdwarf-4", compress("zlib")), ("g++", "-gdwarf-4", share_through_dwz),
    ("g++", "-gdwarf-4", drop_aranges), ("g++", "-gdwarf-5", share_split_and_compress),
    ("g++", "-gdwarf-5 -flto -fdebug-types-section", split_off_debug_file),
    ("clang++", "-gdwarf-4", compress("zstd")), ("clang++", "-gdwarf-4", share_through_dwz),
    ("clang++", "-gdwarf-5 -gdwarf64 -ffunction-sections", split_off_debug_file),
])
@pytest.mark.slow_with(compiler="clang++", flags="-gdwarf-4")
def test_packaging_changes_no_answer(compiler, flags, change, tmp_path):
    """LLVM reads the file as the linker left it."""
    original = build("names/shapes.cc", *flags.split(), compiler=compiler)
    path = copy(original, tmp_path)
    change(path)
    assert_agrees_with_llvm(path, original, 1500)


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.slow_with(version=4)
@pytest.mark.slow_with(compiler="clang++")
def test_split_dwarf(compiler, version, tmp_path):
    """LLVM reads the same code, built without the flag."""
    made, path, whole = tmp_path / "made", tmp_path / "split.so", tmp_path / "whole.so"
    made.mkdir()
    flags, sources = ["-O2", "-fPIC", f"-gdwarf-{version}"], ["inlined.c", "shapes.cc"]
    run(compiler, *flags, "-gsplit-dwarf", "-c", *(SOURCES / name for name in sources), cwd=made)
    run(compiler, "-shared", "inlined.o", "shapes.o", "-o", path, cwd=made)
    run(compiler, "-shared", "-o", whole, *(
        build(f"names/{name}", "-c", *flags, compiler=compiler, name="unit.o") for name in sources))
    wanted = assert_agrees_with_llvm(path, whole, 1000)
    parts = [Path(shutil.move(part, tmp_path)) for part in sorted(made.glob("*.dwo"))]
    assert look_up(path, wanted) == wanted
    if compiler == "clang++" or version == 4:
        run("llvm-dwp", *parts, "-o", f"{path}.dwp")
        parts[0].replace(parts[1])
        assert look_up(path, wanted) == wanted
        os.unlink(f"{path}.dwp")
        look_up(path, wanted, shortfalls=["split"])


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp(compiler):
    path = build("names/shapes.cc", compiler=compiler)
    chains = names_in(assert_agrees_with_llvm(path, path, 3000))
    hidden = "shapes::(anonymous namespace)::hidden"
    inside = [chain[0] for chain in chains if chain[1:] == (hidden, "shapes::Grid<long>::fill")]
    assert inside and all(re.fullmatch(re.escape(hidden) + r".*::operator\(\)", name)
                          for name in inside), chains
    assert not [name for chain in chains for name in chain if name.startswith("_Z")]


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust(flags):
    path = build("names/orbit.rs", *flags)
    assert_agrees_with_llvm(path, path, 2000)
    advance = next(span for name, span in functions(path).items()
                   if re.search("Body.*advance", name))
    chains = {tuple(re.sub("[<>]", "", name) for name in chain[-2:])
              for chain in names_in(look_up(path, advance))}
    assert ("orbit::physics::pull", "orbit::physics::Body::advance") in chains


def libc_debug_file():
    identity = build_id(LIBC)
    return f"/usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug"


def test_libc_by_build_id():
    assert_agrees_with_llvm(LIBC, libc_debug_file(), 3000)


def test_long_zstd_sections_in_any_order(tmp_path):
    path = tmp_path / "libc.debug"
    run("objcopy", "--decompress-debug-sections", libc_debug_file(), path)
    compress("zstd")(path)
    assert_agrees_with_llvm(path, libc_debug_file(), 500)


@pytest.mark.parametrize("debug_file", [True, False])
def test_aliases_are_the_names_that_people_write(debug_file):
    wanted = ["malloc", "free", "calloc", "write", "open", "raise", "fopen", "pthread_mutex_lock"]
    exported = functions(LIBC, "-D", "--without-symbol-versions")
    answers = look_up(LIBC, [exported[name][0] for name in wanted],
                      identity=None if debug_file else "")
    assert [frames[-1].name for frames in answers.values()] == wanted
    assert all(bool(frames[-1].line) == debug_file for frames in answers.values())


@pytest.mark.parametrize("flags", ["-g0 -shared", "-g0 -static", "-g -shared", "-s -shared"])
def test_symbols_with_no_size_blame_no_neighbour(flags):
    """gaps.S says what each run of 16 bytes is called. A stripped file has only the exported."""
    path = build("names/gaps.S", "-nostdlib", "-Wl,-e,sized", *flags.split())
    stripped = "-s" in flags.split()
    start = functions(path, *["-D"] * stripped)["sized"][0]
    runs = re.findall(r"RUN /\* (\w+)(?:, stripped (\w+))?", (SOURCES / "gaps.S").read_text())
    answers = look_up(path, range(start, start + 16 * len(runs)))
    for number, (whole, without) in enumerate(runs):
        found = {answers[start + 16 * number + offset][0].name for offset in range(16)}
        assert {re.sub(r"gaps\+0x\w+", "nothing", name) for name in found} == {
            without if stripped and without else whole}, number


def calls_in(path, function):
    code = run("llvm-objdump", "-d", f"--disassemble-symbols={function}", path).stdout
    return [int(target, 16) for target in re.findall(r"\t(?:callq|bl)\t0x(\w+)", code)]


@pytest.mark.parametrize("flags", [
    *(with_linker(linker, f"-fuse-ld={linker}") for linker in LINKERS), "-Wl,-z,now -no-pie",
    "-Wl,-z,ibtplt", "-fuse-ld=lld -Wl,-z,force-ibt", "-static", "-static -fuse-ld=lld",
])
def test_plt_stubs(flags):
    path = build("names/main.c", build("names/inlined.c", "-c", name="inlined.o"), *flags.split())
    stubs = calls_in(path, "entry")[:1 if "static" in flags else 3]
    for offset in 0, 4:
        answers = look_up(path, [stub + offset for stub in stubs])
        assert [frames[0].name for frames in answers.values()] == [
            "memcpy@plt", "puts@plt", "fflush@plt"][:len(stubs)]


@pytest.mark.parametrize("linker", ["ld.lld", "ld.lld -z force-bti", "aarch64-linux-gnu-ld"])
def test_aarch64(linker, tmp_path):
    unit = build("names/portable.c", "-c", "-fPIC", "--target=aarch64-linux-gnu", compiler="clang")
    path = tmp_path / "libportable.so"
    run(*linker.split(), "-shared", unit, "-o", path)
    outer = functions(path)["outer"][::4]
    ours, theirs = look_up(path, outer), oracle(path, outer)
    assert names_in(ours) == {("outer",), ("inner", "outer")}
    assert list(map(places, ours.values())) == list(map(places, theirs.values()))
    for stub, name in zip(calls_in(path, "outer"), ["first_import", "second_import"], strict=True):
        assert names_in(look_up(path, range(stub, stub + 16, 4))) == {(f"{name}@plt",)}


@pytest.mark.parametrize("flags, linking", [
    ("-mthumb -gdwarf-5 -ffunction-sections", ""), ("-marm -gdwarf-4", ""),
    ("-mthumb -gdwarf-4 -gdwarf-aranges", "--compress-debug-sections=zlib"),
])
def test_32_bit_arm(flags, linking, tmp_path):
    unit = build("names/portable.c", "-c", "-fPIC", "--target=armv7a-linux-gnueabihf",
                 *flags.split(), compiler="clang")
    path = tmp_path / "libportable.so"
    run("ld.lld", "-shared", *linking.split(), unit, "-o", path)
    marked = functions(path)["outer"]  # a Thumb function's symbol is odd
    outer = range(marked.start & ~1, marked.stop & ~1, 2)
    ours, theirs = look_up(path, outer), oracle(path, outer)
    assert names_in(ours) == {("outer",), ("inner", "outer")}
    assert list(map(places, ours.values())) == list(map(places, theirs.values()))
    stubs = int(re.search(r"\.plt +PROGBITS +(\w+)", run("readelf", "-S", path).stdout)[1], 16) + 32
    for stub, name in (stubs, "first_import"), (stubs + 16, "second_import"):
        assert names_in(look_up(path, range(stub, stub + 12, 4))) == {(f"{name}@plt",)}
    run("llvm-objcopy", "--strip-sections", path)
    assert names_in(look_up(path, outer)) == {("outer",)}


@pytest.mark.parametrize("identity", ["sha1", "none"])
def test_debuglink(identity, tmp_path):
    path = copy(library(f"-Wl,--build-id={identity}"), tmp_path)
    outer = outer_of(path)
    debug = split_off_debug_file(path)
    assert_fully_named(look_up(path, outer))
    (tmp_path / ".debug").mkdir()
    debug.rename(tmp_path / ".debug" / debug.name)
    os.mkfifo(debug)
    assert_fully_named(look_up(path, outer))
    stale = library(f"-Wl,--build-id={identity}", "-Dinner=stale")
    run("objcopy", "--only-keep-debug", stale, tmp_path / ".debug" / debug.name)
    assert_unnamed(look_up(path, outer, shortfalls=["refused"]), path)


@pytest.mark.parametrize("flags", [[], ["--dwarf-5"]], ids=["gnu", "standard"])
def test_dwz(flags, tmp_path):
    path, other = copy(library(), tmp_path), copy(library("-O1"), tmp_path / "other.so")
    outer = outer_of(path)
    run("dwz", *flags, "-m", "shared.debug", "-M", "shared.debug", path, other, cwd=tmp_path)
    assert_fully_named(look_up(path, outer))
    shared = tmp_path / "shared.debug"
    shutil.copy(library("-Dinner=stale"), shared)
    answers = look_up(path, outer, shortfalls=["no supplement"])
    assert {name for chain in names_in(answers) for name in chain} == {"outer", "[inlined]"}


def test_mini_debug_info(tmp_path):
    path, mini = copy(library(), tmp_path), tmp_path / "mini"
    outer = outer_of(path)
    run("objcopy", "--only-keep-debug", path, mini)
    run("objcopy", "--strip-debug", mini)
    run("xz", mini)
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={mini}.xz", path)
    assert names_in(look_up(path, outer)) == {("outer",)}


def test_debuginfod_is_never_loaded(tmp_path):
    path = copy(library(), tmp_path)
    outer = outer_of(path)
    run("strip", path)
    environment = {"DEBUGINFOD_URLS": f"file://{tmp_path}", "LD_DEBUG": "files",
                   "LD_DEBUG_OUTPUT": str(tmp_path / "loaded")}
    assert_unnamed(look_up(path, outer, env=environment), path)
    loaded = next(tmp_path.glob("loaded.*")).read_text()
    assert "libzstd" in loaded and "libdebuginfod" not in loaded


def as_loaded(path, bias):
    """The file without section headers, with its dynamic section as the loader leaves it."""
    image = bytearray(path.read_bytes())
    image[0x28:0x30], image[0x3c:0x40] = bytes(8), bytes(4)
    start, size = (int(field, 16) for field in re.search(
        r"DYNAMIC +(\w+) \w+ \w+ (\w+)", run("readelf", "-lW", path).stdout).groups())
    for offset in range(start, start + size, 16):
        tag, value = struct.unpack_from("<QQ", image, offset)
        if tag in (3, 4, 5, 6, 7, 23, 0x6ffffef5):
            struct.pack_into("<Q", image, offset + 8, value + bias)
    return image


@pytest.mark.parametrize("bias,hashing", [(0, "gnu"), (0x7f12_3456_0000, "gnu"), (1 << 32, "sysv")])
def test_image_without_sections(bias, hashing, tmp_path):
    original, path = library(f"-Wl,--hash-style={hashing}"), tmp_path / "image"
    path.write_bytes(as_loaded(original, bias))
    assert_unnamed(look_up(path, outer_of(original), bias=bias), path)
    known = functions(original)
    answers = look_up(path, [known["entry"][3], known["unused"][3], calls_in(original, "entry")[0]],
                      bias=bias)
    assert [frames[0].name for frames in answers.values()] == ["entry", "unused", "memcpy@plt"]


def test_vdso(tmp_path):
    span = re.search(r"(\w+)-(\w+) .*\[vdso\]", Path("/proc/self/maps").read_text())
    start, end = int(span[1], 16), int(span[2], 16)
    path = tmp_path / "image"
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        path.write_bytes(os.pread(memory.fileno(), end - start, start))
    address = functions(path, "-D", "--without-symbol-versions")["clock_gettime"][0]
    path.write_bytes(as_loaded(path, 0))
    assert names_in(look_up(path, [address, 1], shown="[vdso]", bias=start)) == {
        ("clock_gettime",), ("[vdso]+0x1",)}
