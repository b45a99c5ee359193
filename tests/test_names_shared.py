"""Code that several functions share, and functions that appear inside themselves."""

import pytest

from harness import build
from harness.named_files import LIBC, assert_runs_in, names_in, with_linker
from harness.names import functions, look_up, oracle

ALIASES = ["-DWEAK_ALIAS", "-DSTRONG_ALIAS"]
FOLDING = [with_linker(linker, linker) for linker in ("gold", "lld", "mold")]


def folded(source, linker, *flags, compiler=None):
    return build(f"names/{source}", "-ffunction-sections", *flags, f"-fuse-ld={linker}",
                 "-Wl,--icf=all", compiler=compiler)


def assert_shared(path, symbol, name):
    answers = look_up(path, functions(path)[symbol])
    assert {(frame.name, frame.file, frame.line) for frames in answers.values()
            for frame in frames} == {(name, "", 0)}


def assert_alone(path, symbol, name=None, has_lines=True):
    answers = look_up(path, functions(path)[symbol])
    assert names_in(answers) == {(name or symbol,)}
    assert any(frames[0].line for frames in answers.values()) == has_lines


@pytest.mark.parametrize("linker", FOLDING)
@pytest.mark.parametrize("way", ["together", "apart", "no-dwarf"])
def test_linker_folds(linker, way):
    """Only DWARF tells a strong alias from a twin, and mold makes weak symbols local."""
    second = build("names/twins.c", "-c", "-ffunction-sections", "-DSECOND_UNIT", name="second.o")
    flags = {"together": ALIASES, "apart": [*ALIASES, "-DAPART", second],
             "no-dwarf": ["-g0"] + ["-DWEAK_ALIAS"] * (linker != "mold")}[way]
    path = folded("twins.c", linker, "-fno-ipa-icf", *flags)
    if linker == "mold" and "berry" not in functions(path):
        pytest.skip("this mold leaves no trace of the functions that it folds away")
    assert_shared(path, "apple", "apple | berry")
    assert_shared(path, "get_g", "get_a | get_b | get_c | get_d | and 3 more")
    assert_alone(path, "real", has_lines=way != "no-dwarf")


@pytest.mark.parametrize("flags", [["-DLINKAGE=static"], ["-DLINKAGE=static", "-flto"],
                                   ["-DLINKAGE=static", "-g0"], ["-DLINKAGE="]],
                         ids=["static", "lto", "no-dwarf", "exported"])
def test_gcc_folds(flags):
    """An exported twin becomes a jump to the other."""
    path = build("names/twins.c", "-fno-inline-functions", "-fno-inline-functions-called-once",
                 *ALIASES, *flags)
    apple, berry = (functions(path)[name] for name in ("apple", "berry"))
    assert apple == berry or min(len(apple), len(berry)) < 10
    assert_shared(path, "apple" if len(apple) >= len(berry) else "berry", "apple | berry")
    assert_alone(path, "real", has_lines="-g0" not in flags)


def test_cpp_folds_but_a_constructor_is_one_function():
    path = folded("twins.cc", "lld")
    assert_shared(path, "_Z5storeIiEvPT_", "store<char> | store<int>")
    assert_shared(path, "_Z8readADC1v", "readADC1 | readADC2")
    assert_shared(path, "_Z5scalei", "scale")  # two overloads
    assert_alone(path, "_ZN6SingleC1Ev", "Single::Single")
    assert_alone(path, "_ZN6SingleD1Ev", "Single::~Single")


def test_rustc_merges():
    path = build("names/twins.rs", "--crate-type=dylib", "-Cprefer-dynamic", "--crate-name=twins")
    assert_shared(path, next(name for name in functions(path) if "apple" in name),
                  "twins::apple | twins::berry")
    assert_shared(path, "cherry", "cherry | damson")


def test_twins_in_a_running_program(launch):
    assert_runs_in(launch.run(folded("twins.c", "lld", "-fno-ipa-icf")), "main", "apple | berry")


def test_libc_has_aliases_and_no_twins():
    starts = {span[0] for span in functions(LIBC, "-D").values() if span}
    for identity in None, "":
        names = {frames[-1].name for frames in look_up(LIBC, starts, identity=identity).values()}
        assert "malloc" in names and not [name for name in names if "|" in name]


def test_libc_does_not_call_itself():
    exported = functions(LIBC, "-D", "--without-symbol-versions")
    for name in "write", "read", "close", "poll", "iswalpha":
        answers = look_up(LIBC, exported[name])
        assert all(frames[-1].name == name and frames[-1].line for frames in answers.values())
        assert not [chain for chain in names_in(answers) if name in chain[:-1]]


@pytest.mark.parametrize("columns", ["-gcolumn-info", "-gno-column-info"])
@pytest.mark.parametrize("name", ["walk", "one_line", "from_macro"])
def test_real_recursion_stays(name, columns):
    path = build("names/recursive.c", "-shared", "-O3", "-fPIC", "-fno-semantic-interposition",
                 "-fno-partial-inlining", columns)
    span = functions(path)[name]
    depths = [len(frames) for frames in look_up(path, span).values()]
    assert max(depths) > 2
    assert depths == [len(frames) for frames in oracle(path, span).values()]
