#!/usr/bin/python3
"""How long a sample stops a thread, with no runtime and under Python's frames."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import pause  # noqa: E402
import pytest  # noqa: E402
from common import BENCH, heading, in_both, row  # noqa: E402
from harness import build, hotspot, run  # noqa: E402
from harness.runtimes import (NODE_VERSIONS, PYTHON_VERSIONS, find_program,  # noqa: E402
                              find_version)

DEPTH = 40
# Each function calls the one before, and the first calls the main of pause.c.
SCRIPT = "\n".join([
    "import ctypes, sys",
    "f0 = ctypes.CDLL(sys.argv[1]).main",
    *(f"def f{number + 1}(): f{number}()" for number in range(DEPTH)),
    f"f{DEPTH}()"])
PHP_SCRIPT = " ".join([
    "function f0() { FFI::cdef('int main(void);', $GLOBALS['argv'][1])->main(); }",
    *(f"function f{number + 1}() {{ f{number}(); }}" for number in range(DEPTH - 1)),
    f"f{DEPTH - 1}();"])
PERL_SCRIPT = " ".join([
    "use DynaLoader; my $library = DynaLoader::dl_load_file(shift);",
    "DynaLoader::dl_install_xsub('f0', DynaLoader::dl_find_symbol($library, 'main'));",
    *(f"sub f{number + 1} {{ f{number}() }}" for number in range(DEPTH)),
    f"f{DEPTH}()"])
RUBY_SCRIPT = "; ".join([
    "require 'fiddle'",
    "def f0 = Fiddle::Function.new(Fiddle.dlopen(ARGV[0])['main'], [], Fiddle::TYPE_INT).call",
    *(f"def f{number + 1} = f{number}" for number in range(DEPTH - 1)),
    f"f{DEPTH - 1}"])


def measure(name, command, frames):
    row(name, *(f"{(each.sample_ns - each.empty_ns) / 1000:.1f} µs, {each.ratio:.2f}x"
                for each in in_both(lambda launch: pause.measure(launch, command, frames))))


def measure_node():
    """Node.js calls the main of pause.c to set up what it takes for an addon."""
    addon = build(BENCH / "pause.c", "-fno-ipa-icf", "-shared", "-fPIC",
                  "-Dmain=napi_register_module_v1")
    script = "\n".join([
        "function f0() { process.dlopen({ exports: {} }, process.argv[1]); }",
        *(f"function f{number + 1}() {{ f{number}(); }}" for number in range(DEPTH)),
        f"f{DEPTH}();"])
    for version in NODE_VERSIONS:
        try:
            command = [find_version(f"nodejs{version}", "node"), "-e", script, addon]
        except pytest.skip.Exception as missing:
            print(missing, file=sys.stderr)
            continue
        measure(f"and {DEPTH} functions of Node.js {version}", command, [f"f{DEPTH}", "f1"])


def measure_java():
    """The main of pause.c is a native method, under interpreted ones, whose frames are largest."""
    library = build(BENCH / "pause.c", "-fno-ipa-icf", "-shared", "-fPIC", "-Dmain=Java_Deep_f0")
    with tempfile.NamedTemporaryFile("w", suffix=".java") as source:
        print("public class Deep { static native int f0();",
              *(f"static void f{number + 1}() {{ f{number}(); }}" for number in range(DEPTH)),
              f"public static void main(String[] a) {{ System.load(a[0]); f{DEPTH}(); }} }}",
              file=source, flush=True)
        for version in hotspot.VERSIONS:
            try:
                command = [hotspot.find_jdk(version) / "bin/java", source.name, library]
            except pytest.skip.Exception as missing:
                print(missing, file=sys.stderr)
                continue
            measure(f"and {DEPTH} methods of Java {version}", command,
                    [f"Deep.f{DEPTH}", "Deep.f1"])


def measure_go():
    """The signals come in C, so each sample also crosses from the system stack."""
    library = build(BENCH / "pause.c", "-fno-ipa-icf", "-shared", "-fPIC", "-Dmain=pause_main",
                    name="libpause.so")
    source = "\n".join([
        "package main", f"// #cgo LDFLAGS: {library}", "// int pause_main(void);", 'import "C"',
        "func f0() { C.pause_main() }",
        *(f"//go:noinline\nfunc f{number + 1}() {{ f{number}() }}" for number in range(DEPTH)),
        f"func main() {{ f{DEPTH}() }}"])
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "deep.go").write_text(source)
        run("go", "build", "deep.go", cwd=directory, env={"CGO_ENABLED": "1"}, timeout=600)
        measure(f"and {DEPTH} functions of Go", [Path(directory, "deep")], [f"main.f{DEPTH}"])


def measure_luajit(library):
    """By its last turn the loop is a trace, which calls the main of pause.c."""
    script = f"""local ffi = require("ffi")
        ffi.cdef("int main(void); int getpid(void);")
        pause = ffi.load("{library}")
        local calls, pointer = {{}}, ffi.typeof("int (*)(void)")
        for i = 1, 300 do calls[i] = ffi.cast(pointer, i < 300 and ffi.C.getpid or pause.main) end
        for i = 1, 300 do calls[i]() end"""
    measure("and a trace of LuaJIT", ["luajit", "-e", script], ["lua_pcall"])


def main():
    heading("Pause beyond an empty handler's, and ratio", "Embedded", "Supervised")
    measure("native", [build(BENCH / "pause.c", "-fno-ipa-icf")], ["main"])
    library = build(BENCH / "pause.c", "-fno-ipa-icf", "-shared", "-fPIC")
    for version in PYTHON_VERSIONS:
        try:
            command = [find_program(f"python{version}"), "-c", SCRIPT, library]
        except pytest.skip.Exception as missing:
            print(missing, file=sys.stderr)
            continue
        measure(f"and {DEPTH} functions of Python {version}", command, [f"f{DEPTH}", "f1"])
    measure_java()
    measure_node()
    measure(f"and {DEPTH} functions of PHP", [find_program("php"), "-r", PHP_SCRIPT, library],
            [f"f{DEPTH - 1}", "f0"])
    measure(f"and {DEPTH} functions of Perl", [find_program("perl"), "-e", PERL_SCRIPT, library],
            [f"main::f{DEPTH}", "main::f1"])
    measure(f"and {DEPTH} methods of Ruby", [find_program("ruby"), "-e", RUBY_SCRIPT, library],
            [f"Object#f{DEPTH - 1}", "Object#f0"])
    measure_go()
    measure_luajit(library)


if __name__ == "__main__":
    main()
