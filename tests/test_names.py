"""Names: the symbolizer alone on files of every kind, then in profiles of running programs."""

import itertools
import os
import random
import re
import shutil
import struct
import threading
import time
from pathlib import Path

import pytest

from harness import ROOT, build, run, wait_until
from harness.names import build_id, converse, functions, look_up, oracle, symbols, tool

SOURCES = ROOT / "tests/programs/names"
LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6").resolve()
LINKERS = ["bfd", "gold", "lld", "mold"]
COLLECT = ["-ffunction-sections", "-Wl,--gc-sections"]


@pytest.fixture(autouse=True)
def needs_its_linker(request):
    if "gold" in request.node.name and not shutil.which("ld.gold"):
        pytest.skip("binutils no longer comes with gold")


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


def split_off_debug_file(path):
    debug = path.with_suffix(".debug")
    run("objcopy", "--only-keep-debug", path, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", path)
    return debug


@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "-static"])
@pytest.mark.parametrize("linker", LINKERS)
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


def assert_agrees_with_llvm(path, original, count):
    every = sorted({address for span in functions(original).values() for address in span})
    addresses = random.Random(1).sample(every, min(count, len(every)))
    ours, theirs = look_up(path, addresses), oracle(original, addresses)
    assert sum(len(frames) > 1 for frames in ours.values()) > len(addresses) / 10
    for address in addresses:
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
def test_packaging_changes_no_answer(compiler, flags, change, tmp_path):
    """LLVM reads the file as the linker left it."""
    original = build("names/shapes.cc", *flags.split(), compiler=compiler)
    path = copy(original, tmp_path)
    change(path)
    assert_agrees_with_llvm(path, original, 1500)


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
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


@pytest.mark.parametrize("linking", ["-shared", "-static"])
def test_no_name_is_guessed(linking):
    path = build("names/gaps.S", "-g0", "-nostdlib", "-Wl,-e,sized", linking)
    start = functions(path)["sized"][0]
    answers = look_up(path, [start + offset for offset in (0, 15, 16, 47, 50)])
    assert [frames[0].name for frames in answers.values()] == [
        "sized", "sized", f"gaps+{start + 16:#x}", f"gaps+{start + 16:#x}", f"gaps+{start + 50:#x}"]


def calls_in(path, function):
    code = run("llvm-objdump", "-d", f"--disassemble-symbols={function}", path).stdout
    return [int(target, 16) for target in re.findall(r"\t(?:callq|bl)\t0x(\w+)", code)]


@pytest.mark.parametrize("flags", [
    *(f"-fuse-ld={linker}" for linker in LINKERS), "-Wl,-z,now -no-pie", "-Wl,-z,ibtplt",
    "-fuse-ld=lld -Wl,-z,force-ibt", "-static", "-static -fuse-ld=lld",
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


def start(launch, path, **options):
    host = launch.run(path, **options)
    host.wait_for_output("ready")
    return host


def assert_runs_in(host, *stack):
    """Judges 25 samples or more, however long a starved host takes to give them."""
    profiles = []

    def sampled_ns():
        return sum(profile.total() - profile.total("[unsampled]") for profile in profiles)

    def enough():
        profile = host.profile(seconds=0.3)
        if not any("Time ran out" in comment for comment in profile.comments):
            profiles.append(profile)
        return sampled_ns() >= 0.25e9

    wait_until(enough, "enough samples", timeout=60)
    named_ns = sum(profile.total(*stack) for profile in profiles)
    assert named_ns > 0.9 * sampled_ns(), "\n".join(profile.describe() for profile in profiles)


def assert_profile_named(host):
    assert_runs_in(host, "main", "entry", "outer", "middle", "inner")


def test_debug_file_installed_later_is_used(launch, workdir):
    path = copy(program(), workdir)
    debug = split_off_debug_file(path)
    hidden = debug.rename(workdir / "hidden")
    host = start(launch, path)
    unnamed = wait_until(lambda: host.profile(seconds=0.3).stacks("__libc_start_main"), "a sample")
    assert not any("outer" in stack for stack in unnamed)
    hidden.rename(debug)

    def named_after_a_pause():
        time.sleep(1.5)
        return "outer" in host.profile(seconds=0.5).functions()

    wait_until(named_after_a_pause)
    assert_profile_named(host)


@pytest.mark.parametrize("flags", [
    *(f"-fuse-ld={linker} {kind}" for linker in LINKERS for kind in ("-pie", "-no-pie")),
    "-gz=zlib",
])
def test_running_program(launch, flags):
    assert_profile_named(start(launch, program(*flags.split())))


@pytest.mark.parametrize("source,flags,stack", [
    ("shapes.cc", [],
     ["main", "shapes::Grid<long>::fill", "shapes::(anonymous namespace)::hidden"]),
    ("orbit.rs", ["-Csymbol-mangling-version=v0"],  # the default differs between releases
     ["__libc_start_call_main", "orbit::main", "<orbit::physics::Body>::advance"]),
], ids=["cpp", "rust"])
def test_running_cpp_and_rust(launch, source, flags, stack):
    assert_runs_in(start(launch, build(f"names/{source}", *flags)), *stack)


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
@pytest.mark.parametrize("part", ["program", "library"])
def test_file_changed_on_disk(launch, workdir, part, fate):
    make = program if part == "program" else library
    path = copy(make(), workdir)
    command = path if part == "program" else build("names/main.c", f"-L{library().parent}",
                                                   "-linlined")
    host = start(launch, command, env={"LD_LIBRARY_PATH": str(workdir)})
    path.unlink()
    if fate == "replaced":
        copy(make("-Dinner=stale", "-Douter=other"), workdir)
    assert_profile_named(host)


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


def test_profile_says_which_file_is_damaged(launch, workdir):
    path = copy(program(), workdir)
    patch(path, ".debug_abbrev", 0, bytes(8))
    host = start(launch, path)
    assert_runs_in(host, "main", "entry", "outer")
    wait_until(lambda: any(comment.startswith("Debug information is damaged") and
                           comment.endswith(path.name)
                           for comment in host.profile(seconds=0.3).comments), "the comment")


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
