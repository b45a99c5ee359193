"""Runs each cmocka program in tests/unit/ under each sanitizer."""

import pytest

from harness import ROOT
from harness.sanitized import make, run_sanitized, sources


@pytest.mark.parametrize("name", sources("unit"))
@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
def test_unit(sanitizer, name):
    run_sanitized(make(f"sanitized/{sanitizer}/unit/{name}"), cwd=ROOT, timeout=240)
