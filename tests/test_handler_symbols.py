"""The code that runs in the signal handler refers to nothing that is not known to be safe there.

It reads the objects as they were built, so it also sees calls that the compiler added."""

import re

import pytest
from harness import BUILD, ROOT, run

# A file says in its opening comment that it runs there.
HANDLER_SOURCES = sorted(
    str(path.relative_to(ROOT / "collector").with_suffix(""))
    for path in (ROOT / "collector").rglob("*.c")
    if "preload" not in path.parts
    and re.search(r"Runs[\s*]+in[\s*]+signal[\s*]+handlers", path.read_text()))

ALLOWED = {
    "pprofd_private_heap", "host_parts",  # data
    "lock_release", "live_table_grow",  # bare system calls, which do not wait
    "lock_take_within",  # only at exec and at a stop, not in a handler
    "clock_gettime",  # async-signal-safe; the coarse clock is read in the vDSO
    "pthread_self",  # async-signal-safe; it reads a register
    "arch_restarted_wait",  # calls only its reader; the rest of its file is the collector's
    "_GLOBAL_OFFSET_TABLE_",
    "__stack_chk_fail",  # from hardening flags; reached only once a stack is corrupt
    "__stack_chk_guard",
}


def newest_object(source):
    """Automake puts a target's name before the object's if the target has flags of its own."""
    directory, name = source.rsplit("/", 1)
    found = [path for pattern in (f"{name}.o", f"*_la-{name}.o")
             for path in (BUILD / "collector" / directory / ".libs").glob(pattern)]
    assert found, f"{source}.c has no object in {BUILD}"
    return max(found, key=lambda path: path.stat().st_mtime)


def symbols(source, *flags):
    listing = run("nm", "--portability", *flags, newest_object(source)).stdout
    return {line.split()[0] for line in listing.splitlines()}


@pytest.fixture(scope="module")
def defined():
    return set().union(*(symbols(source, "--defined-only", "--extern-only")
                         for source in HANDLER_SOURCES))


def test_these_objects_hold_the_handler(defined):
    assert {"handler_on_signal", "errand_run", "capture_stack", "walker_run"} <= defined


@pytest.mark.parametrize("source", HANDLER_SOURCES)
def test_handler_uses_only_allowed_symbols(source, defined):
    # The compiler's own atomic operations on AArch64 are calls, which take no lock.
    used = {name for name in symbols(source, "--undefined-only")
            if not name.startswith("__aarch64_")}
    assert used - defined - ALLOWED == set()
