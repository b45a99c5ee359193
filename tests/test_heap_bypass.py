"""The heap profile of calls that pass interposed functions by, and what it says is outside it."""

import os
import re
from pathlib import Path

import pytest

from harness import build

pytestmark = pytest.mark.both_placements

FORM = 1024
EXACT = ["--heap", "--heap-rate", 1]
WAYS = ["deep", "deep_lazy", "namespace", "plain"]  # in the order of the program's own list
SHARED = ["-shared", "-fPIC", "-fno-builtin"]


def program(*flags):
    return build("heap/bypass.c", "-fno-builtin", *flags)


def deep_plugin():
    return build("heap/deep_plugin.cc", *SHARED, build("heap/library.c", *SHARED))


def mimalloc_plugin():
    return build("heap/mimalloc_plugin.c", *SHARED, "-lmimalloc")


def load(host, way):
    if way == "namespace" and os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.34":
        pytest.skip("this dynamic linker does not list its namespaces")
    host.order(f"load {WAYS.index(way)}")


def assert_kept_and_released(host, unit=1):
    """`unit` is the bytes in each of what the plugin says it has kept."""
    truth = host.order("keep") * unit
    profile = host.profile("heap")
    assert profile.total("plugin_keep", where=is_not_linking) == truth > 0, profile.describe()
    host.order("release")
    profile = host.profile("heap")
    assert profile.total("plugin_keep", where=is_not_linking) == 0, profile.describe()
    assert not any("redirected" in comment for comment in profile.comments)
    return profile


def is_not_linking(sample):
    """Lazy binding may allocate."""
    return not any(name.startswith(("_dl_", "ld-linux")) for name in sample.stack)


def protections(process, library):
    """Of each page of the library's first copy, by its place in the file."""
    lines = [line.split() for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines()]
    return {(offset, mode) for addresses, mode, start, *rest in lines if library in rest[-1]
            for low, high in [[int(end, 16) for end in addresses.split("-")]]
            for offset in range(int(start, 16), int(start, 16) + high - low, 4096)}


@pytest.mark.always_both(way="deep", allocator="")
@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2"], ids=["glibc", "jemalloc"])
@pytest.mark.parametrize("way", WAYS[:3])
def test_library_that_binds_to_the_c_library_first(launch, way, allocator):
    env = {"PLUGIN": deep_plugin(), "LD_PRELOAD": allocator}
    host, plain = launch.run(program(), flags=EXACT, env=env), launch.plain(program(), env=env)
    load(host, way)
    load(plain, way)
    profile = assert_kept_and_released(host, FORM)
    assert profile.total("plugin_keep", type="alloc_space", bytes=FORM) == 10 * FORM
    assert profile.total("allocate_early") == 64 << 20
    assert host.order("identify") == plain.order("identify") == 5000 // 64
    assert protections(host, "/libc.so") == protections(plain, "/libc.so")
    if way != "namespace" and not allocator:
        truth = host.order("give_away")
        profile = host.profile("heap")
        assert profile.total("give_away", type="alloc_space") == truth
        assert profile.total("give_away") == 0


def test_dlmopen_still_searches_by_its_callers_path(launch):
    plugin = deep_plugin()
    host = launch.run(program(f"-Wl,--enable-new-dtags,-rpath,{plugin.parent}"), flags=EXACT,
                      env={"PLUGIN": plugin.name})
    load(host, "namespace")
    assert_kept_and_released(host, FORM)


@pytest.mark.parametrize("flags", [[], ["-Wl,-z,now"], ["-fno-pie", "-no-pie"]], ids=str)
def test_other_names_and_pointers_from_dlsym(launch, flags):
    host = launch.run(program(*flags), flags=EXACT)
    count = host.order("by_other_names")
    profile = host.profile("heap")
    assert profile.total("by_other_names", bytes=FORM) == count * FORM, profile.describe()
    assert profile.total("by_other_names", bytes=FORM, type="alloc_objects") == count + 3


def test_allocator_over_the_c_librarys_is_counted_once(launch):
    host = launch.run(program(), flags=["--heap", "--heap-rate", "4k"],
                      env={"LD_PRELOAD": build("heap/pooled.c", *SHARED)})
    truth = host.order("keep_sizes 20000")
    assert host.profile("heap").total("keep_sizes") == pytest.approx(truth, rel=0.08)


@pytest.mark.always_both(way="linked")
@pytest.mark.parametrize("way", ["linked", "deep", "deep_lazy", "namespace", "plain"])
def test_mimalloc(launch, way):
    plugin = mimalloc_plugin()
    flags = ["-Wl,--no-as-needed", plugin, "-lmimalloc"] if way == "linked" else []
    host = launch.run(program(*flags), flags=EXACT, env={"PLUGIN": plugin})
    assert host.order("finds_mimalloc") == (way == "linked")
    load(host, "plain" if way == "linked" else way)
    profile = assert_kept_and_released(host)
    assert profile.total("plugin_keep", type="alloc_objects", bytes=FORM) == 17


def test_allocator_that_comes_and_goes_is_followed_each_time(launch):
    """Only two copies of it could be followed at once."""
    host = launch.run(program(), flags=EXACT, env={"PLUGIN": mimalloc_plugin()})
    for _ in range(4):
        load(host, "plain")
        assert host.order("unload") == 0
    load(host, "plain")
    assert_kept_and_released(host)


def test_allocator_that_cannot_be_redirected_is_explained(launch):
    host = launch.run(program(), flags=EXACT, env={"PLUGIN": mimalloc_plugin()})
    assert host.order("confine") == 0
    load(host, "plain")
    assert host.order("keep") > 0
    assert any("could not be redirected" in comment for comment in host.profile("heap").comments)


def test_filter_that_another_thread_installed_is_respected(launch):
    host = launch.run(program(), flags=["--heap"], env={"PLUGIN": mimalloc_plugin()})
    assert host.order("confine_from_another_thread") == 0
    assert host.order(f"load {WAYS.index('plain')}") == 0


def test_inherited_filter_against_writable_code_is_respected(launch):
    """This allocator has its symbols among its code, as libraries do on AArch64."""
    allocator = build("heap/pooled.c", *SHARED, "-Wl,-z,noseparate-code")
    refuse = build("refuse.c", "-DCALL=SYS_mprotect", "-DACTION=SECCOMP_RET_KILL_PROCESS",
                   "-DTHIRD_ARGUMENT=(PROT_READ | PROT_WRITE | PROT_EXEC)")
    host = launch.run(program(), flags=["--heap"], env={"LD_PRELOAD": allocator}, under=[refuse])
    assert any("redirected" in comment for comment in host.profile("heap").comments)


def test_calloc_does_not_wait_for_another_threads_dlmopen(launch, tmp_path):
    fifo = tmp_path / "libfifo.so"
    os.mkfifo(fifo)
    needed = build("heap/library.c", *SHARED, f"-Wl,-soname,{fifo.name}")
    plugin = build("heap/library.c", *SHARED, "-Wl,--no-as-needed", "-lc", needed)
    host = launch.run(program(), flags=["--heap"],
                      env={"PLUGIN": plugin, "FIFO": fifo, "LD_LIBRARY_PATH": tmp_path})
    assert host.order("allocate_during_a_load", timeout=15) == 0


def test_library_that_is_loaded_below_its_linked_address(launch):
    """Its base is negative. No process can map the address that it asks for."""
    library = build("heap/library.c", *SHARED, f"-Wl,-Ttext-segment={1 << 60:#x}")
    host = launch.run(program("-Wl,--no-as-needed", library), flags=EXACT)
    count = host.order("by_other_names")
    assert host.profile("heap").total("by_other_names", bytes=FORM) == count * FORM


def test_sanitizer_with_no_allocator_changes_nothing(launch):
    host = launch.run(program("-fsanitize=undefined"), flags=EXACT, env={"PLUGIN": deep_plugin()})
    load(host, "deep")
    assert_kept_and_released(host, FORM)


def test_sanitizers_allocator_is_left_alone_and_explained(launch):
    host = launch.run(program("-fsanitize=address"), flags=["--heap"])
    assert any("could not be redirected" in comment for comment in host.profile("heap").comments)


def outside_mib(host):
    text = " ".join(host.profile("heap").comments)
    amount, unit = re.search(r"about (\d+) ([KM])iB or more is outside this profile", text).groups()
    return int(amount) / (1024 if unit == "K" else 1)


@pytest.mark.always_both
def test_memory_outside_the_profile_is_stated_at_any_size(launch):
    host = launch.run(program(), flags=["--heap"])
    outside_mib(host)  # the first answer takes some memory
    before = outside_mib(host)
    host.order(f"map_memory {20 << 20}")
    assert outside_mib(host) - before == pytest.approx(20, abs=3)
