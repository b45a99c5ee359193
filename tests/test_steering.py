"""A runtime that steps over its own frames, through the tracer interface."""

import errno

import pytest

from harness import wait_until
from harness.runtimes import build_linked, history

pytestmark = pytest.mark.both_placements

OUTER = ("run", "native", "script0", "native")
INNER = ("script1", "inlined1", "native", "script2", "native", "native_leaf")
NATIVE = ("run", *("native", "compiled") * 3, "native", "native_leaf")
# In the order of `enum way`: the stack's root, and its end.
WAYS = {"whole": ("_start", OUTER + INNER),
        "declined": ("_start", NATIVE),
        "failed": ("[missing Test frames]", ("[missing Test frames]", *INNER)),
        "rooted": ("script1", INNER),
        "unnamed": ("_start", NATIVE),
        "stuck": ("[missing Test frames]", ("[missing Test frames]", *INNER[-3:]))}


@pytest.fixture
def host(launch):
    return launch.run(build_linked("runtimes/stepper.c"), flags=["--hz", 250])


def down_to_leaf(profile):
    return {stack[:stack.index("native_leaf") + 1] for stack in profile.stacks("native_leaf")}


@pytest.mark.always_both(way="whole")
@pytest.mark.parametrize("way", WAYS)
def test_step(host, way):
    assert host.order("add") == 0
    host.order(f"run {list(WAYS).index(way)}")
    root, end = WAYS[way]
    assert {(stack[0], stack[-len(end):]) for stack in down_to_leaf(history(host))} == {(root, end)}


def test_claim_takes_back_rules_that_were_taught(host):
    host.order("run 0")
    assert {stack[-len(NATIVE):] for stack in down_to_leaf(history(host))} == {NATIVE}
    host.order("add")
    wait_until(lambda: host.order("run 0") == 0 and history(host).select("script0"))


@pytest.mark.always_both
def test_sleeping_thread(host):
    host.order("add")
    host.order("sleep")
    (stack,) = wait_until(lambda: down_to_leaf(host.profile("threads")))
    assert stack[0] == "_start" and stack[-len(OUTER + INNER):] == OUTER + INNER


def test_structure_of_an_earlier_release(host):
    assert host.order("add_half") == -errno.EINVAL
    assert host.order("add_old") == 0
    host.order("run 0")
    profile = history(host)
    assert profile.select("native_leaf") and profile.select("compiled")
