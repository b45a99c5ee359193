"""Nothing unsafe can be reached from the functions that the kernel calls for our signals.

It follows the calls in the linked library, whatever file they lead to. It starts from the runtimes'
host parts too; what else is reached through a pointer is left to test_handler_symbols.py."""

import collections
import re

import pytest
from harness import BUILD, ROOT, run

ALLOWED = {
    "raise", "sigaddset", "sigismember",  # async-signal-safe; for the host's own signals
    "pthread_self",  # async-signal-safe; it reads a register
    "clock_gettime",  # async-signal-safe; test_namespace.py shows that it is never the host's
    "__libc_current_sigrtmin",  # SIGRTMIN; it reads a variable
    "__stack_chk_fail",  # from hardening flags; reached only once a stack is corrupt
}
ENTRY_POINTS = sorted({name for path in (ROOT / "collector/capture").rglob("*.c")
                       for name in re.findall(r"\{\s*\.sa_sigaction = (\w+)", path.read_text())})
# Of a struct host_part, only `find_linked` runs outside the handler.
HOST_PARTS = {path.parent.name: re.findall(r"\.(?!find_linked)\w+ = (\w+)",
                                           path.read_text().partition("struct host_part ")[2])
              for path in sorted((ROOT / "collector/runtime").glob("*/host_part.c"))}
BRANCH = re.compile(r"\t(?:bnd |notrack )?(?:call|j\w+|bl?|b\.\w+|[ct]bn?z)\s[^<\n]*?"
                    r"([0-9a-f]+) <([^>+]+)(?:\+0x([0-9a-f]+))?>")


@pytest.fixture(scope="module")
def functions():
    """By address: each function's name, and the addresses of those that it calls or jumps into."""
    listing = run("objdump", "-d", "--no-show-raw-insn", BUILD / ".libs/libpprofd.so").stdout
    found = {}
    for address, name, body in re.findall(r"^([0-9a-f]+) <(.+)>:\n((?:.+\n)*)", listing, re.M):
        found[int(address, 16)] = name, {int(target, 16) - int(offset or "0", 16)
                                         for target, _, offset in BRANCH.findall(body)}
    return found


def imports_reached(functions, entry_point):
    """Each function of another library that can be reached, with one chain of calls to it."""
    waiting = [(address, []) for address, (name, _) in functions.items() if name == entry_point]
    assert waiting, f"the library has no {entry_point}"
    seen, reached = set(), {}
    for address, chain in waiting:
        if address in seen or address not in functions:
            continue
        seen.add(address)
        name, targets = functions[address]
        if name.endswith("@plt"):
            reached[name.removesuffix("@plt")] = " > ".join(chain)
        else:
            waiting += [(target, [*chain, name]) for target in targets]
    return reached


def test_entry_points_are_found():
    assert {"on_signal", "on_overflow"} <= set(ENTRY_POINTS)


def test_an_unsafe_call_would_be_seen(functions):
    assert "dlsym" in imports_reached(functions, "pthread_create")


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_entry_point_reaches_only_allowed_functions(functions, entry_point):
    reached = imports_reached(functions, entry_point)
    assert {name: chain for name, chain in reached.items() if name not in ALLOWED} == {}


def test_host_parts_reach_only_allowed_functions(functions):
    """Their functions are static, so several have one name, and each of those is followed."""
    assert len(HOST_PARTS) >= 6 and all(HOST_PARTS.values()), HOST_PARTS
    built = collections.Counter(name for name, _ in functions.values())
    for name, count in collections.Counter(sum(HOST_PARTS.values(), [])).items():
        assert built[name] >= count
        reached = imports_reached(functions, name)
        assert {name: chain for name, chain in reached.items() if name not in ALLOWED} == {}
    assert "dlsym" in imports_reached(functions, "find_linked")
