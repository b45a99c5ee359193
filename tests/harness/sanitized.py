"""Builds and runs the programs of tests/sanitized.mk."""

import functools
import os

from .paths import BUILD, ROOT, locked
from .process import run

OPTIONS = {
    "ASAN_OPTIONS": "detect_stack_use_after_return=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1",
}


def sources(directory):
    return sorted(path.stem for path in (ROOT / "tests" / directory).glob("*.c"))


def make(target):
    if os.environ.get("PPROFD_SANITIZED_IS_BUILT"):  # make takes half a second to find that out
        return BUILD / target
    with locked(BUILD / "sanitized.lock"):
        run("make", "-s", "-r", f"-j{min(os.cpu_count(), 8)}", "-f", "Makefile", "-f",
            ROOT / "tests/sanitized.mk", target, cwd=BUILD, timeout=600)
    return BUILD / target


@functools.cache
def _fixed_layout():
    """Sanitizers before LLVM 18 crash at random where the kernel randomizes many address bits."""
    allowed = run("setarch", "-R", "true", check=False).returncode == 0
    return ["setarch", "-R"] if allowed else []


def run_sanitized(*command, **options):
    return run(*_fixed_layout(), *command, env=OPTIONS, errors="replace", **options)
