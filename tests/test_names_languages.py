"""Names that need more than their symbol. tests/unit/symbol_demangle.c has those that do not."""

import shutil

import pytest

from harness import build, run
from harness.named_files import SOURCES
from harness.names import functions, look_up


def names_by_symbol(path):
    known = functions(path)
    answers = look_up(path, [span[0] for span in known.values()])
    return {symbol: answers[span[0]][-1].name for symbol, span in known.items()}


def test_dwarf_shows_that_a_name_is_plain_c():
    symbols = ["camlGrid__relax_12", "__grid_MOD_relax", "_D4grid5relaxFZv"]
    described = names_by_symbol(build("names/lookalikes.c", "-shared", "-fPIC"))
    assert [described[symbol] for symbol in symbols] == symbols
    bare = names_by_symbol(build("names/lookalikes.c", "-shared", "-fPIC", "-g0"))
    assert [bare[symbol] for symbol in symbols] == ["Grid.relax_12", "grid::relax", "grid.relax"]


def test_unknown_mangling_falls_back_on_dwarf():
    path = build("names/lookalikes.c", "-shared", "-fPIC")
    symbol = "_ZN2db6futureIYY9EEvv"
    (frame,), = look_up(path, functions(path)[symbol][:1]).values()
    assert (frame.name, frame.system_name) == ("future", symbol)


@pytest.mark.skipif(not shutil.which("gfortran"), reason="gfortran is not installed")
def test_fortran(tmp_path):
    run("gfortran", "-g", SOURCES / "grid.f90", "-o", "grid", cwd=tmp_path)
    assert set(names_by_symbol(tmp_path / "grid").values()) >= {
        "grid::relax", "grid::relax::smooth", "solve", "weather", "main"}
