"""Names in the profiles of running programs."""

import time

import pytest

from harness import build, wait_until
from harness.named_files import (LINKERS, assert_runs_in, copy, library, patch, program,
                                 split_off_debug_file, with_linker)


def start(launch, path, **options):
    host = launch.run(path, **options)
    host.wait_for_output("ready")
    return host


def assert_profile_named(host):
    assert_runs_in(host, "main", "entry", "outer", "middle", "inner")


def test_debug_file_installed_later_is_used(launch, workdir):
    path = copy(program(), workdir)
    debug = split_off_debug_file(path)
    hidden = debug.rename(workdir / "hidden")
    host = start(launch, path)
    unnamed = wait_until(lambda: host.profile(seconds=0.3).stacks("__libc_start_main"), "a sample")
    assert not any("outer" in stack for stack in unnamed)
    hidden.rename(debug)

    def named_after_a_pause():
        time.sleep(1.5)
        return "outer" in host.profile(seconds=0.5).functions()

    wait_until(named_after_a_pause)
    assert_profile_named(host)


@pytest.mark.parametrize("flags", [
    *(with_linker(linker, f"-fuse-ld={linker} {kind}")
      for linker in LINKERS for kind in ("-pie", "-no-pie")),
    "-gz=zlib",
])
def test_running_program(launch, flags):
    assert_profile_named(start(launch, program(*flags.split())))


@pytest.mark.parametrize("source,flags,stack", [
    ("shapes.cc", [],
     ["main", "shapes::Grid<long>::fill", "shapes::(anonymous namespace)::hidden"]),
    ("orbit.rs", ["-Csymbol-mangling-version=v0"],  # the default differs between releases
     ["__libc_start_call_main", "orbit::main", "<orbit::physics::Body>::advance"]),
], ids=["cpp", "rust"])
def test_running_cpp_and_rust(launch, source, flags, stack):
    assert_runs_in(start(launch, build(f"names/{source}", *flags)), *stack)


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
@pytest.mark.parametrize("part", ["program", "library"])
def test_file_changed_on_disk(launch, workdir, part, fate):
    make = program if part == "program" else library
    path = copy(make(), workdir)
    command = path if part == "program" else build("names/main.c", f"-L{library().parent}",
                                                   "-linlined")
    host = start(launch, command, env={"LD_LIBRARY_PATH": str(workdir)})
    path.unlink()
    if fate == "replaced":
        copy(make("-Dinner=stale", "-Douter=other"), workdir)
    assert_profile_named(host)


def test_profile_says_which_file_is_damaged(launch, workdir):
    path = copy(program(), workdir)
    patch(path, ".debug_abbrev", 0, bytes(8))
    host = start(launch, path)
    assert_runs_in(host, "main", "entry", "outer")
    wait_until(lambda: any(comment.startswith("Debug information is damaged") and
                           comment.endswith(path.name)
                           for comment in host.profile(seconds=0.3).comments), "the comment")
