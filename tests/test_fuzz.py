"""A quick, repeatable run of each libFuzzer target in tests/fuzz/. scripts/fuzz runs for longer."""

import pytest

from harness import ROOT
from harness.sanitized import make, run_sanitized, sources


@pytest.mark.parametrize("name", sources("fuzz"))
def test_fuzz(name, tmp_path):
    seeds, dictionary = ROOT / "tests/fuzz/seeds" / name, ROOT / f"tests/fuzz/{name}.dict"
    arguments = ["-seed=1", "-runs=30000", "-max_total_time=1", "-timeout=20", tmp_path]
    arguments += [seeds] if seeds.exists() else []
    arguments += [f"-dict={dictionary}"] if dictionary.exists() else []
    run_sanitized(make(f"sanitized/asan/fuzz/{name}"), *arguments, cwd=tmp_path)
