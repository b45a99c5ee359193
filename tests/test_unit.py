"""Runs each cmocka program in tests/unit/ under each sanitizer."""

import pytest

from harness import ROOT
from harness.sanitized import make, run_sanitized, sources

# Under TSan these take long, and have no threads for it to watch.
LONG = {"code_map", "code_reader", "disk_kills", "disk_limits", "disk_ranges", "rules", "spans",
        "symbolizer"}
LONGEST = {"spans"}  # under any sanitizer; tests/test_spans.py covers smaller numbers


def is_slow(sanitizer, name):
    return name in (LONG if sanitizer == "tsan" else LONGEST)


@pytest.mark.parametrize("sanitizer, name", [
    pytest.param(sanitizer, name, marks=[pytest.mark.slow] * is_slow(sanitizer, name))
    for sanitizer in ["asan", "tsan"] for name in sources("unit")])
def test_unit(sanitizer, name):
    run_sanitized(make(f"sanitized/{sanitizer}/unit/{name}"), cwd=ROOT, timeout=240)
