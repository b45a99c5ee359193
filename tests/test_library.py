"""The two ways in that need no command: LD_PRELOAD, and linking with libpprofd.so."""

import errno
import re
import shutil
import socket
from pathlib import Path

import pytest

from harness import (NOBODY, PREFIX, PRELOAD, Endpoint, build, free_port, needs_root, resources,
                     run, wait_until)
from harness.machines import machine


def pkg_config():
    return run("pkg-config", "--cflags", "--libs", "pprofd",
               env={"PKG_CONFIG_PATH": PREFIX / "lib/pkgconfig"}).stdout.split()


@pytest.fixture(scope="module")
def linked():
    return build("linked.c", *pkg_config())


@pytest.fixture
def busy_port():
    with socket.create_server(("127.0.0.1", free_port())) as server:
        yield server.getsockname()[1]


def local(port):
    return Endpoint(f"127.0.0.1:{port}")


def wait_for_function(endpoint, *names):
    wait_until(lambda: endpoint.profile(seconds=0.3).total(*names), f"{names} in a profile")


def await_threads(host, count):
    """A joined thread stays in /proc for a moment."""
    wait_until(lambda: len(resources.threads(host.pid)) == count, f"just {count} threads")


def footprint(host):
    """Everything that the library could change in a process, as the kernel sees it."""
    return {
        "alternate stack": host.order("alternate_stack"),
        "threads": resources.threads(host.pid),
        "descriptors": resources.descriptors(host.pid),
        "timers": resources.timer_count(host.pid),
        **{field: resources.status(host.pid, field) for field in ("SigBlk", "SigIgn", "SigCgt")},
    }


def assert_footprint(host, expected):
    await_threads(host, len(expected["threads"]))
    assert footprint(host) == expected


def symbols(path, *options):
    return {line.split()[0] for line in run("nm", "-D", "-P", *options, path).stdout.splitlines()}


def test_preloading_profiles_an_unmodified_program(launch):
    host = launch.preload(build("family.c"), user=NOBODY, env={"PPROFD_HZ": 250})
    host.order("work")
    wait_for_function(host, "steady_work")
    assert host.profile(seconds=0.1).period == 4_000_000


def test_preloading_without_an_address_does_nothing(launch):
    host = launch.plain(build("family.c"), env={"LD_PRELOAD": PRELOAD})
    host.order("forked 1")
    assert len(resources.threads(host.pid)) == 1
    assert resources.timer_count(host.pid) == 0
    assert {number for number, _ in resources.descriptors(host.pid)} == {0, 1, 2}
    assert host.stderr == ""


@pytest.mark.parametrize("variable, value, cause", [
    ("PPROFD_LISTEN", "127.0.0.1:{busy_port}", "in use"),
    ("PPROFD_LISTEN", "127.0.0.1:99999", "99999"),
    ("PPROFD_LISTEN", "unix:{workdir}/absent/socket", "absent"),
    ("PPROFD_HZ", "often", "often"),
    ("PPROFD_TOKEN_FILE", "{workdir}/absent", "absent"),
])
def test_preloaded_library_that_cannot_start_says_why(launch, workdir, busy_port, variable, value,
                                                      cause):
    value = value.format(busy_port=busy_port, workdir=workdir)
    host = launch.preload("sh", "-c", "/bin/echo hello; /bin/true; exit 3", wait=False,
                          env={variable: value})
    assert host.wait() == 3
    assert host.stdout == "hello\n"
    assert re.fullmatch(f"pprofd: .*{cause}.*\n", host.stderr)


def test_preloading_leaves_closed_standard_descriptors_closed(launch):
    host = launch.plain("sh", "-c", 'exec env "$@" sleep 60 <&- >&- 2>&-', "sh",
                        f"LD_PRELOAD={PRELOAD}", f"PPROFD_LISTEN={(port := free_port())}",
                        address=f"127.0.0.1:{port}")
    host.wait_for_port()
    host.profile(seconds=0.1)
    wait_until(lambda: not list(Path(f"/proc/{host.pid}/fd").iterdir()),
               "sleep to close what it reads as it starts")


def test_start_takes_its_settings_from_the_environment(launch, linked):
    """The variable starts the library by itself, so stop it first."""
    address = f"127.0.0.1:{free_port()}"
    host = launch.plain(linked, address=address, env={"PPROFD_LISTEN": address})
    assert host.order("stop") == 0
    assert not host.is_listening()
    assert host.order("start") == 0
    host.order("work")
    wait_for_function(host, "linked_work")


def test_start_and_stop_repeat_and_restore_everything(launch, linked):
    host = launch.plain(linked)
    host.order("work")  # a thread that is older than the profiler
    await_threads(host, 2)
    before, port = footprint(host), free_port()
    for _ in range(3):
        assert host.order(f"start_on_port {port}") == 0
        assert host.order(f"start_on_port {port}") < 0, "it is running already"
        wait_for_function(local(port), "linked_work")
        assert footprint(host) != before
        request = local(port).begin(seconds=30)
        assert host.order("stop") == 0
        request.connection.close()
        assert not local(port).is_listening()
        assert_footprint(host, before)
    assert host.stderr == ""


@pytest.mark.skipif(machine.emulated, reason="the test's tracer is on another machine")
def test_signal_stays_handled_until_a_stuck_profiler_has_ended(launch, linked):
    host, port = launch.plain(linked), free_port()
    assert host.order(f"start_on_port {port}") == 0
    handled = resources.status(host.pid, "SigCgt")
    with resources.thread_stopped(host.pid, "pprofd-collect"):
        assert host.order("stop") == -errno.EBUSY
        assert host.order(f"start_on_port {port}") == -errno.EBUSY
        assert resources.status(host.pid, "SigCgt") == handled


def test_no_two_threads_of_a_child_share_an_alternate_stack(launch, linked):
    host = launch.plain(linked)
    assert host.order(f"start_on_port {free_port()}") == 0
    assert host.order(f"restart_in_child {free_port()}") == 0, host.describe()


def test_many_starts_and_stops_leak_nothing(launch, linked):
    host, port = launch.plain(linked), free_port()
    host.order("work")

    def cycle(count):
        for _ in range(count):
            assert host.order(f"start_on_port {port}") == 0
            local(port).metrics()
            assert host.order("stop") == 0
        return resources.private_bytes(host.pid), resources.mapping_count(host.pid)

    memory_before, mappings_before = cycle(5)
    memory, mappings = cycle(50)
    assert memory < memory_before + (1 << 20)
    assert mappings < mappings_before + 20


def test_failed_start_changes_nothing(launch, linked, busy_port):
    host = launch.plain(linked)
    assert host.order("stop") == 0  # by now, its one other thread has been joined
    await_threads(host, 1)
    before, port = footprint(host), free_port()
    assert host.order(f"start_on_port {busy_port}") == -errno.EADDRINUSE
    assert host.order(f"start_too_fast {port}") in (-errno.EINVAL, -errno.ERANGE)
    assert_footprint(host, before)
    assert host.order(f"start_on_port {port}") == 0


@needs_root
def test_setuid_program_ignores_the_environment(launch, linked, workdir):
    program = workdir / "setuid"
    shutil.copy(linked, program)
    shutil.chown(program, NOBODY)
    program.chmod(0o4755)
    ignored, chosen = free_port(), free_port()
    host = launch.plain(program, env={"PPROFD_LISTEN": ignored, "PPROFD_HZ": 250,
                                      "PPROFD_TOKEN_FILE": workdir / "absent"})
    if not host.order("is_setuid"):
        pytest.skip("the setuid bit has no effect here")
    await_threads(host, 1)
    assert host.order(f"start_on_port {chosen}") == 0
    assert not local(ignored).is_listening()
    assert local(chosen).profile(seconds=0.1).period == 10_000_000


def test_header_serves_strict_c_and_cxx():
    for compiler, language, standard in (("gcc", "c", "c99"), ("g++", "c++", "c++11")):
        run(compiler, f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror", "-x",
            language, "-", "-o", "/dev/null", *pkg_config(),
            input="#include <pprofd.h>\nint main(void) { return pprofd_start(0); }\n")


def test_library_needs_libc_alone():
    dynamic = run("readelf", "-d", PRELOAD).stdout
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]
    assert re.search(r"Flags:.* NOW\b", dynamic) and "NODELETE" in dynamic


def test_library_exports_its_interface_and_libc_wrappers_only():
    libc = run("gcc", "-print-file-name=libc.so.6").stdout.strip()
    in_libc = {name.partition("@")[0] for name in symbols(libc, "--defined-only")}
    exported = {name.partition("@")[0] for name in symbols(PRELOAD, "--defined-only")
                if not name.startswith("PPROFD_") and not name.endswith("@PPROFD_PRIVATE")}
    header = run("gcc", "-E", PREFIX / "include/pprofd.h").stdout
    declared = set(re.findall(r"\b(pprofd_\w+)\(", header))
    assert {"pprofd_start", "pprofd_stop"} <= declared
    assert exported - in_libc == declared | {"__gmon_start__", "__asan_default_options"}


def test_private_libraries_stay_out_of_the_hosts_scope(launch):
    """libunwind's own _Unwind_* functions would break C++ exceptions and thread exit."""
    names = ["_Unwind_RaiseException", "unw_backtrace", "MHD_start_daemon", "dwarf_begin"]
    host = launch.run("/usr/bin/python3", "-c", "import ctypes, sys; input(); "
                      "print([n for n in sys.argv[1:] if hasattr(ctypes.CDLL(None), n)])", *names)
    host.profile(seconds=0.1)
    host.send("")
    assert host.wait() == 0
    assert host.stdout == "[]\n"
