"""The profiler's libraries and the host's do not meet."""

import json
import re
import shutil
import threading

import pytest

from harness import PPROFD, PREFIX, PRELOAD, build, free_port, run, wait_until
from harness.linking import LINK_FLAGS

MODULES = PREFIX / "lib/pprofd"
OUR_LIBRARIES = ["libzstd.so.1", "libz.so.1", "liblzma.so.5", "libunwind.so.8", "libgnutls.so.30"]
# The host's allocator and threads, and what is called in order to find the C library.
MEANT_FOR_THE_HOST = {"malloc", "free", "pthread_join", "getauxval", "gnu_get_libc_version"}
STATIC_TLS_LEFT = 1400  # as docs/safety.md says


@pytest.fixture(scope="module")
def program():
    return build("namespace/host.c", "-rdynamic")


def install_plugin(directory, soname, *flags):
    """Puts plugin.so in the directory, and a library of its own, called `soname`, in private/."""
    (directory / "private").mkdir(exist_ok=True)
    library = build("namespace/plugin.c", "-shared", "-fPIC", "-DLIBRARY", *flags,
                    f"-Wl,-soname,{soname}", name=soname)
    shutil.copy(library, directory / "private")
    shutil.copy(build("namespace/plugin.c", "-shared", "-fPIC", library,
                      "-Wl,-rpath,$ORIGIN/private", name="plugin.so"), directory)


def assert_profiled(host):
    def shows_work():
        host.order("work 200")
        return "host_work" in host.profile(**{"from": "-60s"}).functions()
    wait_until(shows_work, "host_work in the history")


def finish(host):
    host.popen.stdin.close()
    return host.wait()


def test_hosts_functions_do_not_replace_those_of_our_libraries(launch, program):
    host = launch.run(program)
    assert_profiled(host)
    assert host.get("status").status == 200
    assert finish(host) == 0


def library_imports():
    """The C library's functions that the preloaded library calls."""
    listing = run("readelf", "--dyn-syms", "--wide", PRELOAD).stdout
    return set(re.findall(r"FUNC .* UND ([a-z]\w+)@GLIBC", listing))


@pytest.mark.parametrize("flags", [[], ["--supervise"]], ids=["embedded", "supervised"])
@pytest.mark.parametrize("owner", ["program", "library"])
def test_hosts_functions_do_not_replace_the_c_librarys(launch, workdir, owner, flags):
    """The host has a function of every such name, and any call of one kills it."""
    names = sorted(library_imports() - MEANT_FOR_THE_HOST)
    assert {"clock_gettime", "memcpy", "open", "stat"} <= set(names)
    traps = workdir / "traps.c"
    traps.write_text("".join(f"void {name}(void) {{ __builtin_trap(); }}\n" for name in names))
    if owner == "library":
        traps = build(traps, "-shared", "-fPIC", "-fno-builtin", "-nostdlib", name="libtraps.so")
    program = build("namespace/bare.c", "-fno-builtin", "-rdynamic", "-Wl,--no-as-needed", traps)
    host = launch.run(program, flags=flags)
    wait_until(lambda: host.profile(**{"from": "-60s"}).select("child_work"), "the child's work")
    assert finish(host) == 0, host.describe()


@pytest.mark.parametrize("soname", OUR_LIBRARIES)
def test_plugin_gets_its_own_library(launch, program, soname):
    install_plugin(launch.directory, soname)
    assert launch.run(program).order("call_plugin") == 42


def test_we_do_not_get_the_libraries_in_the_hosts_path(launch, program):
    for soname in OUR_LIBRARIES:
        install_plugin(launch.directory, soname)
    assert_profiled(launch.run(program, env={"LD_LIBRARY_PATH": launch.directory / "private"}))


def test_plugin_finds_static_thread_local_storage_left(launch, program):
    install_plugin(launch.directory, "libstorage.so", f"-DTLS_BYTES={STATIC_TLS_LEFT}")
    assert launch.run(program).order("call_plugin") == 42


def test_serving_takes_nothing_from_the_hosts_allocator(launch, program):
    host = launch.run(program)
    before = host.order("heap_bytes")
    assert_profiled(host)
    assert host.order("heap_bytes") == before


def test_profile_has_the_addresses_of_the_hosts_c_library(launch, program):
    host = launch.run(program)
    address = host.order("address_of_read")
    (mapping,) = wait_until(lambda: [each for each in host.profile("threads").mappings
                                     if each.filename.endswith("/libc.so.6")])
    assert mapping.start <= address < mapping.limit


def test_program_with_its_own_copy_of_its_name_is_named(launch):
    """On x86-64, coreutils have a copy relocation for program_invocation_short_name."""
    assert json.loads(launch.preload("/bin/sleep", 600).get("status").text)["name"] == "sleep"


def test_host_may_overwrite_its_environment(launch, program):
    host = launch.run(program)
    host.order("overwrite_environment")
    assert_profiled(host)


def test_keys_of_our_libraries_leave_the_hosts_alone(launch, program):
    assert launch.run(program).order("share_keys") == 8


def test_children_forked_during_requests_exit_and_can_lead(launch, program):
    host, stop = launch.run(program), threading.Event()

    def request():
        while not stop.is_set():
            assert host.get("threads", debug=2).status == 200

    client = threading.Thread(target=request)
    client.start()
    try:
        assert host.order("fork_children 200") == 200
    finally:
        stop.set()
        client.join()
    host.order("leave_to_child")
    assert host.wait() == 0
    assert_profiled(host)


def test_start_is_refused_once_the_c_library_has_been_replaced(launch):
    """A second copy of another release would crash in the host's dynamic linker."""
    library = launch.directory / "libc.so.6"
    shutil.copy(run("gcc", "-print-file-name=libc.so.6").stdout.strip(), library)
    hosts = [launch.plain(build("linked.c", *LINK_FLAGS), env={"LD_LIBRARY_PATH": library.parent})
             for _ in range(2)]
    assert hosts[0].order(f"start_on_port {free_port()}") == 0
    hosts[1].order("work")
    library.unlink()
    shutil.copy(run("gcc", "-print-file-name=libm.so.6").stdout.strip(), library)
    assert hosts[1].order(f"start_on_port {free_port()}") < 0
    assert "C library has been replaced" in hosts[1].stderr


@pytest.mark.parametrize("leaks", [False, True])
@pytest.mark.parametrize("checker", ["LeakSanitizer", "Valgrind"])
@pytest.mark.slow_with(checker="Valgrind")
def test_leak_checker_reports_the_hosts_blocks_alone(launch, program, checker, leaks):
    if checker == "Valgrind":
        host = launch.run("valgrind", "--leak-check=full", "--error-exitcode=23", program)
        expected = r"definitely lost: (\d+),000 bytes in \1 blocks.*ERROR SUMMARY: 1 errors"
    else:
        host = launch.run(build("namespace/host.c", "-fsanitize=leak"),
                          env={"LSAN_OPTIONS": "use_stacks=0:use_registers=0"} if leaks else {})
        expected = r"(\d+)000 byte\(s\) leaked in \1 allocation"
    host.order("work 1")  # by now, Valgrind's launcher has given way to the program
    if leaks:
        host.order("leak 1000")
    assert_profiled(host)
    assert finish(host) == (23 if leaks else 0), host.stderr
    assert "WARNING" not in host.stderr
    assert not leaks or re.search(expected, host.stderr, re.DOTALL), host.stderr


def test_debugger_sees_the_hosts_c_library_and_every_thread(program):
    commands = ["set auto-load safe-path /",  # for the libthread_db of scripts/test-oldest
                f"set exec-wrapper {PPROFD} run --listen 127.0.0.1:{free_port()} --",
                "handle all nostop noprint pass", "break main", "run", "info threads",
                "break read thread 1", "continue", "backtrace", "print errno", "delete", "continue"]
    output = run("gdb", "-nx", "-batch", *(f"-ex={line}" for line in commands), program).stdout
    assert '"pprofd-web"' in output and "exited normally" in output, output
    assert re.search(r"#0 .*read.*\bmain \(.*^\$1 = \d+$", output, re.MULTILINE | re.DOTALL), output


def test_modules_beside_the_hosts_libraries_need_libc_alone():
    def needed(name):
        found = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "-d", MODULES / name).stdout)
        return [library for library in found if not library.startswith("ld-linux")]

    assert needed("agent.so") == ["libc.so.6"]
    exported = run("nm", "-D", "--defined-only", "-j", MODULES / "agent.so").stdout.split()
    assert exported and all(name.startswith("pprofd_") for name in exported)
    assert needed("namespace.so") == []
    assert run("nm", "-D", "--undefined-only", MODULES / "namespace.so").stdout == ""
