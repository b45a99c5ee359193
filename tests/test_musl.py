"""Supervised programs that use musl, and families in which both C libraries are used."""

import os
import re
import shutil

import pytest

from harness import PPROFD, PREFIX, SUPERVISED, Profile, build, free_port, run
from harness.hosts import ALONE, SOURCES, check_host
from harness.musl import build_musl, needs_musl
from test_children import WAYS, WRAPPERS, script
from test_locks import WAYS as LOCK_WAYS
from test_locks import assert_measured

pytestmark = needs_musl

LINKER = "/lib/ld-musl-x86_64.so.1"
# musl has no makecontext, and Debian no C++ library for it.
HOSTS = sorted(set(SOURCES) - {"coroutines", "cxx_throw"})
QUICK_HOSTS = {"dlopen_churn", "fork_storm", "timer_thread"}
# Of libc_work.c's `work`, with how often each calls it.
CALLERS = {"main": 1, "in_thread": 1, "on_own_stack": 1, "in_c11_thread": 1,
           "in_handler": 1, "in_timer": 2, "at_the_end": 1}


@pytest.fixture
def placement():
    return SUPERVISED


def without_perf_events():
    return [build("refuse.c")]


def slow_unless(quick, values):
    return [pytest.param(value, marks=[pytest.mark.slow] * (value not in quick) +
                         [pytest.mark.alone] * (value in ALONE)) for value in values]


def build_host(source, *flags, **options):
    """musl gives a thread 128 KiB of stack, unless the program asks for more."""
    more = ["-Wl,-z,stack-size=0x800000"] * (source.stem == "deep_recursion")
    return build_musl(source, *flags, *more, **options)


@pytest.mark.parametrize("name", slow_unless(QUICK_HOSTS, HOSTS))
def test_host(launch, name):
    check_host(launch, name, build=build_host)


@pytest.mark.parametrize("name", slow_unless((), HOSTS))
def test_host_with_every_wrapper(launch, name):
    check_host(launch, name, WRAPPERS, ["heap", "mutex", "wall?seconds=0.2"], build=build_host)


@pytest.mark.parametrize("flags", [[], ["-Os", "-no-pie", "-Wl,-z,now"]], ids=["usual", "small"])
def test_stacks_get_through_the_c_library(workdir, flags):
    run(*without_perf_events(), PPROFD, "run", "--hz", 250, "--output", workdir / "cpu",
        build_musl("libc_work.c", *flags), 150)
    profile = Profile((workdir / "cpu").read_bytes())
    assert profile.whole_share() > 0.97, profile.describe()
    for caller, calls in CALLERS.items():
        taken = profile.total(where=lambda sample: sample.whole and (caller, "work") in zip(
            sample.stack, sample.stack[1:]))
        assert taken > 0.08e9 * calls, f"{caller}\n{profile.describe()}"
    assert all(sample.stack[0] == "_start" for sample in profile.select("main") if sample.whole)
    # These have no size, and come just before the code that starts threads and that ends handlers.
    assert not profile.total("memset", "in_thread") and not profile.total("setjmp")


def test_waiting_threads(launch):
    host = launch.run(build_musl("libc_work.c"), 0, under=without_perf_events())
    waits = [("sleeper", "sleep"), ("reader", "fgets"), ("waiter", "sem_timedwait")]

    def has_every_wait():
        profile = host.profile("wall", seconds=0.2)
        return all(profile.total(*wait, where=lambda sample: sample.whole) for wait in waits)
    host.wait_for(has_every_wait, "whole stacks of the waiting threads")


def test_every_form_of_allocation_is_counted_once_and_freed(launch):
    host = launch.run(build_musl("heap/blocks.c", "-fno-builtin"),
                      flags=["--heap", "--heap-rate", 1])
    count = host.order("forms 0")
    profile = host.profile("heap")
    assert profile.total("forms", type="inuse_objects") == count, profile.describe()
    assert all(sample.whole for sample in profile.select("forms")), profile.describe()
    host.order("release 0")
    assert host.profile("heap").total("forms") == 0


def test_allocator_that_is_loaded_later_has_a_comment(workdir):
    allocator = build_musl("heap/layered.c", "-shared", "-fPIC", "-fno-builtin",
                           "-Wl,-soname,libjemalloc.so.2")
    result = run(PPROFD, "run", "--profile", "allocs", "--output", workdir / "allocs",
                 build_musl("wrappers/load.c"), allocator)
    assert "bypass" in result.stderr


@pytest.mark.parametrize("way", slow_unless({"mutex", "write"}, LOCK_WAYS))
def test_both_sides_of_a_known_wait(launch, way):
    assert_measured(launch.run(build_musl("contention.c"), flags=["--locks"]), way)


def test_locks_behave_as_before(launch):
    for host in (launch.plain(build_musl("contention.c")),
                 launch.run(build_musl("contention.c"), flags=["--locks"])):
        assert host.order("semantics") == 0


def test_library_adds_no_function_that_musl_lacks():
    """Programs test for functions with weak references and dlsym."""
    def exports(*paths):
        return set(run("nm", "-D", "--defined-only", "-j", *paths).stdout.split())
    ours = exports(PREFIX / "lib/libpprofd.musl.so", PREFIX / "lib/libpprofd-locks.musl.so")
    assert {name for name in ours - exports(LINKER) if not name.startswith("pprofd_")} == {
        "__asan_default_options"}


def preloaded_by(*command, pprofd=PPROFD, env=None):
    """The libraries of ours in the last program of the command."""
    result = run(pprofd, "run", "--supervise", "--listen", free_port(), *WRAPPERS, *command,
                 env=env)
    assert result.stderr.splitlines()[1:] == []
    return set(re.findall(r" r-xp .*/(libpprofd[-a-z]*(?:\.musl)?\.so)", result.stdout))


def libraries(ending):
    return {f"libpprofd{part}{ending}" for part in ("", "-heap", "-locks")}


BUILDS = {"glibc": (build, libraries(".so")), "musl": (build_musl, libraries(".musl.so"))}


def lister(builder, *flags):
    return builder("wrappers/child.c", "-DLIST_LIBRARIES", *flags)


@pytest.mark.parametrize("way", slow_unless({"execvp", "posix_spawn", "system", "syscall"},
                                            [way for way in WAYS if way != "wordexp"]))
@pytest.mark.parametrize("parent, child", [("glibc", "musl"), ("musl", "glibc"), ("musl", "musl")])
def test_child_gets_the_build_for_its_c_library(parent, child, way):
    program = lister(BUILDS[child][0])
    assert preloaded_by(BUILDS[parent][0]("wrappers/starter.c"), way, program,
                        env={"PATH": program.parent}) == BUILDS[child][1]


def test_script_gets_the_build_for_the_program_that_runs_first(tmp_path):
    program = lister(build_musl)
    for line in (program, f"/usr/bin/env {program.name}"):
        assert preloaded_by(script(tmp_path / "script", f"#!{line}\n"),
                            env={"PATH": program.parent}) == BUILDS["musl"][1]


def test_children_of_a_static_program_start():
    static = build("wrappers/child.c", "-static")
    assert preloaded_by(static, lister(build)) == BUILDS["glibc"][1]
    assert preloaded_by(static, lister(build_musl)) == set()


@pytest.mark.parametrize("before", [[], ["env"]])
def test_children_of_a_go_program_start(before):
    command = [*before, build_musl("wrappers/child.c", "-DLIKE_GO", "-Wl,--build-id=none")]
    assert preloaded_by(*command, lister(build_musl)) == BUILDS["musl"][1]
    assert run(PPROFD, "run", "--supervise", "--listen", free_port(), *command,
               build("wrappers/child.c")).stdout == "ran\n"


def test_older_musl_is_given_no_library(tmp_path):
    """This machine's, without the function that tells its age."""
    older = tmp_path / os.path.basename(LINKER)
    older.write_bytes(open(LINKER, "rb").read().replace(b"_Fork\0", b"_Fxrk\0"))
    older.chmod(0o755)
    program = lister(build_musl, f"-Wl,--dynamic-linker={older}")
    assert preloaded_by(program) == preloaded_by("env", program) == set()


def test_installation_without_the_musl_build(workdir):
    prefix = shutil.copytree(PREFIX, workdir / "prefix", symlinks=True,
                             ignore=shutil.ignore_patterns("*.musl.so", "*.a", "pprofd-top"))
    between = build_musl("wrappers/child.c")
    for command in ([between], ["env", between]):
        assert preloaded_by(*command, lister(build),
                            pprofd=prefix / "bin/pprofd") == BUILDS["glibc"][1]


def test_both_c_libraries_share_a_profile(launch):
    host = launch.run("sh", "-c", '"$0" 0 & "$1" execve "$2"', build_musl("libc_work.c"),
                      build_musl("wrappers/starter.c"), build("wrappers/burner.c"),
                      under=without_perf_events())

    def has_both():
        profile = host.profile(seconds=0.3)
        return profile.total("main", "work") and profile.total("main", "burner_work")
    host.wait_for(has_both, "samples of both")
