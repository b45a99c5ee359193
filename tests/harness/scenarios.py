"""The stacks that the scenarios of programs/unwind/ must show, however they are captured."""

import itertools
from pathlib import Path

from .programs import build

SYSTEM = "<system>"  # one or more frames in libc, the loader or the vDSO, whose names vary
STUB = "<stub>"
ROOT = (SYSTEM, "scenario_thread")
KEPT_FRAMES_MIN = 512


def _through(variant, leaf):
    return (f"library_{variant}_enter", f"library_{variant}_call", leaf)


# The frames between the scenario's own function and the leaf, in each stack that it must show.
_BELOW = {
    "plain": [("inner", "leaf")],
    "with_alloca": [("variable_frame", "variable_frame", "inner", "leaf")],
    "realigned": [("realigned_frame", "inner", "leaf")],
    "large_frame": [("inner", "leaf")],
    "last_call": [("never_returns", "leaf")],
    "library": [_through("a", "leaf")],
    "unloaded": [_through("b", "brief_leaf"), _through("c", "brief_leaf")],
    "signal_handler": [("catch_signal", "interrupted", SYSTEM, "handler", "leaf")],
    "signal_at_entry": [("catch_signal", "trap_at_entry", SYSTEM, "handler", "leaf")],
    "signal_on_altstack": [("catch_signal", "interrupted", SYSTEM, "handler", "leaf")],
    "plt": [(STUB,)],
    "vdso": [(SYSTEM,)],
    "deep": [("even", "odd") * 250 + ("leaf",)],
    "too_deep": [("even", "odd") * 1500 + ("leaf",)],
}
EXPECTED = {name: {(*ROOT, name, *below) for below in stacks} for name, stacks in _BELOW.items()}


def build_scenarios(main="unwind/main.c", *flags, compiler=None):
    """Links `main`, which drives scenarios.h, with the scenarios and their libraries."""
    common = ["-fno-optimize-sibling-calls", *flags]
    libraries = [build("unwind/library.c", "-shared", "-fPIC", f"-DVARIANT={variant}", *common,
                       compiler=compiler, name=f"libscenario_{variant}.so") for variant in "abc"]
    return build(main, Path(__file__).parent.parent / "programs/unwind/scenarios.c", libraries[0],
                 "-fno-pie", "-no-pie", "-Wl,-z,norelro", "-ldl", *common,
                 *(f"-Wl,-rpath,{library.parent}" for library in libraries), compiler=compiler)


def _module(frame):
    return Path(frame.mapping.filename).name if frame.mapping else ""


def _outline_name(frame):
    if _module(frame).startswith(("libc.so", "ld-linux", "[vdso]", "linux-vdso")):
        return SYSTEM
    return STUB if frame.name.endswith("@plt") or "+0x" in frame.name else frame.name


def outline(sample):
    """A sample's physical frames as EXPECTED spells them. The profiler's wrappers are left out."""
    names = [_outline_name(frame) for frame in sample.frames
             if not frame.inlined and not _module(frame).startswith("libpprofd")]
    return tuple(name for key, run in itertools.groupby(names)
                 for name in ([key] if key == SYSTEM else run))


def is_at_bottom(name, sample):
    """Whether the thread had reached the place where the scenario stays."""
    if sample.labels.get("thread") != "scenario":  # other code uses stubs and the vDSO too
        return False
    if name == "vdso":
        return "vdso" in _module(sample.frames[-1])
    return outline(sample)[-1] in {stack[-1] for stack in EXPECTED[name]}


def is_cut_short(name, stack):
    """Whether an outline says that it is incomplete, and is right as far as it goes."""
    marker, *kept = stack
    return marker.startswith("[") and 0 < len(kept) < KEPT_FRAMES_MIN and any(
        list(whole[-len(kept):]) == kept for whole in EXPECTED[name])


def check_stack(name, stack):
    """Asserts that an outline is one of the scenario's, and returns which."""
    if name != "too_deep":
        assert stack in EXPECTED[name]
        return stack
    (whole,) = EXPECTED[name]
    assert stack[0] == "[truncated]" and len(stack) > KEPT_FRAMES_MIN
    assert stack[1:] == whole[1 - len(stack):]
    return whole
