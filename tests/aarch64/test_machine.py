"""What needs a real AArch64 kernel: sleeping threads, and the profiles other than CPU."""

import pytest

from emulators import CLANG_FLAGS, GCC, SIGNED
from harness import PREFIX, build
from test_generated_code import generated_frames, history
from test_locks import WAYS
from test_wall import SLEEPERS, own_frames, start

BUILDS = {
    "gcc": (GCC,),
    "gcc_signed_without_frame_pointers": (GCC, SIGNED, "-fomit-frame-pointer"),
    "clang_signed": ("clang", *CLANG_FLAGS, SIGNED),
}


@pytest.mark.parametrize("toolchain", BUILDS)
def test_sleeping_threads(launch, machine, toolchain):
    compiler, *flags = BUILDS[toolchain]
    program = build("waiters.c", "-fno-optimize-sibling-calls", *flags, compiler=compiler)
    host = machine.profiled(launch, program, *SLEEPERS)
    start(host, SLEEPERS)
    profile = host.profile("wall", seconds=2)
    for name, (frames, call) in SLEEPERS.items():
        right = profile.total(thread=name, where=lambda sample: (
            sample.whole and own_frames(sample) == ["waiter_thread", *frames]
            and call in sample.labels["state"]))
        assert right > profile.total(thread=name) * 0.8, profile.describe(thread=name)


@pytest.mark.parametrize("toolchain", BUILDS)
def test_sleeping_in_a_leaf_function(launch, machine, toolchain):
    compiler, *flags = BUILDS[toolchain]
    program = build("aarch64/leaf_waiters.c", "-fno-optimize-sibling-calls", *flags,
                    compiler=compiler, name="leaf_waiters")
    host = machine.profiled(launch, program)
    start(host, ["wrapped", "direct", "indirect"])
    profile = host.profile("wall", seconds=1)
    (wrapped,) = profile.select("syscall", thread="wrapped")
    assert wrapped.whole and own_frames(wrapped) == ["call_syscall"]
    (direct,) = profile.select("leaf", thread="direct")
    assert direct.whole and own_frames(direct) == ["call_directly", "wait_in_leaf", "leaf"]
    # Nothing names a caller that was itself called through a pointer, and the stack says so.
    (indirect,) = profile.select("leaf", thread="indirect")
    assert not indirect.whole and own_frames(indirect) == ["leaf"]


@pytest.mark.parametrize("command", ["append 0", "gdb 0"])
def test_generated_code(launch, machine, command):
    program = build("runtimes/jit.c", f"-I{PREFIX}/include", f"-L{PREFIX}/lib", "-lpprofd",
                    compiler=GCC)
    host = machine.profiled(launch, program)
    host.order("milliseconds 1000")
    host.order(command)
    assert ("outer_0", "inner_0") in generated_frames(history(host), "leaf_0")


def test_heap(launch, machine):
    program = build("heap/blocks.c", "-fno-builtin", SIGNED, compiler=GCC)
    host = machine.profiled(launch, program, flags=["--heap", "--heap-rate", 1])
    host.order("keep_large 10")
    profile = host.profile("heap")
    assert profile.total("_start", "main", "keep_large", type="inuse_objects") == 10


def test_locks(launch, machine):
    host = machine.profiled(launch, build("contention.c", SIGNED, compiler=GCC), flags=["--locks"])
    for way in "mutex", "condition":
        waited_ns = host.order(f"contend {list(WAYS).index(way)}")
        profile = host.profile("block")
        assert profile.total("waiter") == pytest.approx(waited_ns, rel=0.25), profile.describe()
        assert all(sample.whole for sample in profile.samples), profile.describe()


# Those of tests/hosts/ whose hazard depends on the processor, and that have no x86-64 code.
@pytest.mark.parametrize("name", [
    "altstack", "c11_threads", "cancel_async", "coroutines", "deep_recursion", "fork_storm",
    "longjmp_handler", "onstack_unset", "own_segv", "thread_churn", "tiny_stack"])
def test_awkward_host(launch, machine, name):
    program = build(f"../hosts/{name}.c", "-ldl", "-lm", SIGNED, compiler=GCC)
    release = f"/tmp/release-{name}"
    steer = (f"head -c 1 /dev/zero >{release}; exec 3<&0; "
             f"(read -r _ <&3; printf x 1<>{release}) &")
    host = machine.profiled(launch, program, 1, release, first=steer, then='echo "status $?"')
    host.wait_for(lambda: f"{name}_work" in host.profile(seconds=1).functions(), "its function", 90)
    host.send("")
    assert host.wait_for_output(r"^status (\d+)", 90)[1] == "0" and "\nok\n" in host.stdout
