"""A child that cannot load the library, or must not run it, behaves as it would without it."""

import os
import platform
import pwd
import re
import shutil
import stat

import pytest

from harness import NOBODY, PPROFD, PREFIX, PRELOAD, build, free_port, needs_root, run
from harness.sanitized import _fixed_layout

WAYS = ["execve", "execl", "execvp", "fexecve", "fexecve_path", "execveat", "syscall", "vfork",
        "posix_spawn", "posix_spawnp", "chdir_action", "fchdir_action", "system", "popen",
        "wordexp"]
WRAPPERS = ["--heap", "--locks"]
SANITIZED = {
    "gcc-address": ("gcc", "-fsanitize=address"),
    "gcc-address-static": ("gcc", "-fsanitize=address", "-static-libasan"),
    "gcc-address-options": ("gcc", "-fsanitize=address", "-DOWN_OPTIONS"),
    "gcc-leak": ("gcc", "-fsanitize=leak"),
    "gcc-thread": ("gcc", "-fsanitize=thread"),
    "gcc-thread-static": ("gcc", "-fsanitize=thread", "-static-libtsan"),
    "clang-address": ("clang", "-fsanitize=address"),
    "clang-memory": ("clang", "-fsanitize=memory"),
    "clang-thread": ("clang", "-fsanitize=thread"),
}


def child(kind):
    if kind == "32-bit":
        if platform.machine() != "x86_64":
            pytest.skip("needs x86-64")
        return build("wrappers/child_32.S", "-m32", "-nostdlib", "-pie", name="child")
    compiler, *flags = {"glibc": ("gcc",), "musl": ("musl-gcc",), "static": ("gcc", "-static"),
                        **SANITIZED}[kind]
    return build("wrappers/child.c", *flags, compiler=compiler)


def starter():
    return build("wrappers/starter.c")


def assert_runs(way, program, *arguments, flags=WRAPPERS, pprofd=PPROFD, env=None):
    env = {"PATH": f"/absent:{os.path.dirname(program)}:/usr/bin:/bin"} | (env or {})
    result = run(*_fixed_layout(), pprofd, "run", "--listen", free_port(), *flags, "--", starter(),
                 way, program, *arguments, env=env)
    assert (result.stdout, result.stderr.splitlines()[1:]) == ("ran\n", [])


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", ["musl", "32-bit"])
def test_every_way_of_starting(kind, way):
    assert_runs(way, child(kind))


@pytest.mark.parametrize("kind", SANITIZED)
def test_sanitized_child(kind):
    assert_runs("execve", child(kind))
    assert_runs("posix_spawn", child(kind), child("glibc"))


@pytest.mark.parametrize("way", ["execve", "execvp", "fexecve", "posix_spawn"])
def test_script_is_judged_by_its_interpreter(tmp_path, way):
    inner = script(tmp_path / "inner", f"#! {child('32-bit')} -x\n")
    assert_runs(way, script(tmp_path / "outer", f"#!{inner}\n"))


def test_search_passes_over_what_cannot_run(tmp_path):
    for name in ("plain", "folder/child", "orphan"):
        (tmp_path / name).mkdir(parents=True)
    shutil.copyfile(child("glibc"), tmp_path / "plain/child")
    script(tmp_path / "orphan/child", "#!/absent\n")
    path = ":".join(f"{tmp_path}/{name}" for name in ("plain", "folder", "orphan"))
    program = child("32-bit")
    assert_runs("execvp", program, env={"PATH": f"{path}:{program.parent}:/usr/bin"})


def test_musl_program_that_a_static_one_starts():
    assert_runs("execve", child("static"), child("musl"))


def child_on_older_glibc(tmp_path, minor):
    """It has this machine's dynamic linker, told that it is older."""
    linker = re.search(r"interpreter: (.*)\]", run("readelf", "-l", starter()).stdout)[1]
    content = bytearray(re.sub(rb"release version 2\.\d\d", b"release version 2.%d" % minor,
                               open(linker, "rb").read()))
    content[15] = 1  # padding, so that its first page differs too
    older = tmp_path / os.path.basename(linker)
    older.write_bytes(content)
    older.chmod(0o755)
    return build("wrappers/child.c", f"-Wl,--dynamic-linker={older}")


def test_older_glibc_is_given_no_library(tmp_path):
    program = child_on_older_glibc(tmp_path, 33)
    listing = run(PPROFD, "run", "--listen", free_port(), starter(), "execve", program,
                  "/usr/bin/env", env={"LD_PRELOAD": "libm.so.6"}).stdout
    assert re.findall("^LD_PRELOAD=.*", listing, re.MULTILINE) == ["LD_PRELOAD=libm.so.6"]
    assert "does not use glibc 2." in run(PPROFD, "run", program, check=False).stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="older linkers pack none elsewhere")
def test_library_with_packed_relocations_needs_glibc_2_36(tmp_path):
    prefix = shutil.copytree(PREFIX, tmp_path / "prefix", symlinks=True,
                             ignore=shutil.ignore_patterns("*.a", "pprofd-top"))
    program = child_on_older_glibc(tmp_path, 35)

    def is_preloaded(packing):
        shutil.copy(build("wrappers/child.c", "-shared", "-fPIC", f"-Wl,-z,{packing}"),
                    prefix / "lib/libpprofd-locks.so")
        return "libpprofd" in run(prefix / "bin/pprofd", "run", "--supervise", "--listen",
                                  free_port(), program, "/usr/bin/env").stdout

    assert is_preloaded("nopack-relative-relocs") and not is_preloaded("pack-relative-relocs")


@needs_root
@pytest.mark.parametrize("way", ["execve", "posix_spawn", "system", "popen", "wordexp"])
def test_root_without_the_library(tmp_path, way):
    for path in ["/bin/sh", *re.findall(r"(/\S+) \(", run("ldd", "/bin/sh").stdout)]:
        (tmp_path / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / path[1:])
    shutil.copy(child("glibc"), tmp_path)
    assert_runs(way, "/child", env={"ROOT": tmp_path})


@needs_root
@pytest.mark.parametrize("way", ["execve", "posix_spawn", "system", "popen"])
def test_user_who_cannot_see_the_library(tmp_path, way):
    prefix = shutil.copytree(PREFIX, tmp_path / "private", symlinks=True)
    prefix.chmod(0o700)
    assert_runs(way, child("glibc"), pprofd=prefix / "bin/pprofd",
                env={"USER_ID": pwd.getpwnam(NOBODY).pw_uid})


@needs_root
@pytest.mark.parametrize("name", ["plain", "with space"])
def test_setuid_child(launch, name):
    prefix = shutil.copytree(PREFIX, launch.directory / name, symlinks=True)
    program = shutil.copy(child("glibc"), launch.directory)
    shutil.chown(program, NOBODY)
    os.chmod(program, 0o755 | stat.S_ISUID)
    assert_runs("execve", program, pprofd=prefix / "bin/pprofd")


@pytest.mark.parametrize("way", ["execve", "posix_spawn"])
@pytest.mark.parametrize("kind, call", [("static", "openat"), ("glibc", "timer_create")])
def test_child_under_a_strict_filter(way, kind, call):
    assert_runs(way, child(kind), env={"FORBID": call})


def test_interpreter_under_a_filter_that_kills_for_reading_memory(tmp_path):
    program = script(tmp_path / "ran.pl", '#!/usr/bin/perl\nprint "ran\\n";\n')
    assert_runs("execve", program, env={"FORBID": "process_vm_readv"})


def test_pprofd_under_a_filter_that_kills_for_reading_memory():
    def start(*flags):
        return run(starter(), "execve", PPROFD, "run", "--listen", free_port(), *flags, "perl",
                   "-e", 'print "ran\\n"', env={"FORBID": "process_vm_readv"}, check=False)

    embedded, supervised = start(), start("--supervise")
    assert (embedded.returncode, embedded.stdout) == (126, "")
    assert (supervised.returncode, supervised.stdout) == (0, "ran\n")
    assert "process_vm_readv" in embedded.stderr and "process_vm_readv" in supervised.stderr


def test_first_process_says_when_it_loses_the_library():
    result = run(PPROFD, "run", "--listen", free_port(), "env", child("musl"))
    assert result.stdout == "ran\n"
    assert re.search(f"no longer profiling.*{child('musl')}.*--supervise", result.stderr)


def test_child_that_searches_elsewhere_finds_the_library():
    result = run("sh", "-c", "cd /; unset LD_LIBRARY_PATH; grep -c libpprofd.so /proc/self/maps; :",
                 env={"LD_PRELOAD": PRELOAD.name, "LD_LIBRARY_PATH": PRELOAD.parent})
    assert int(result.stdout) > 0 and result.stderr == ""


@pytest.mark.parametrize("way", [way for way in WAYS if way != "wordexp"])
def test_ordinary_child_keeps_its_environment(tmp_path, way):
    program = script(tmp_path / "show", '#!/bin/sh\necho "$LD_PRELOAD"\n')
    result = run(PPROFD, "run", "--listen", free_port(), starter(), way, program,
                 env={"PATH": tmp_path, "LD_PRELOAD": "libm.so.6"})
    assert result.stdout == f"{PRELOAD}:libm.so.6\n"


def test_ldd_lists_only_the_programs_libraries():
    listing = run(PPROFD, "run", "--listen", free_port(), "ldd", child("glibc")).stdout
    assert "libc.so" in listing and "pprofd" not in listing


@pytest.mark.parametrize("kind", ["musl", "static", "gcc-address", "gcc-thread", "clang-memory"])
def test_descendants_are_profiled_again(launch, kind):
    host = launch.run(*_fixed_layout(), starter(), "execve", child(kind),
                      build("wrappers/burner.c"), flags=WRAPPERS)
    host.wait_for_output("burning")
    host.wait_for(lambda: host.profile(seconds=0.2).total("burner_work"), "its samples")
    assert host.profile("heap").total("main")
    assert host.stderr.splitlines()[1:] == []


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_address_sanitizer_build_is_profiled_when_run_itself(launch, compiler):
    program = build("wrappers/burner.c", "-fsanitize=address", compiler=compiler)
    host = launch.run(*_fixed_layout(), program, env={"ASAN_OPTIONS": "detect_leaks=0"}, wait=False)
    host.wait_for_output("burning")
    host.wait_for(lambda: host.profile(seconds=0.2).total("burner_work"), "its samples")
    host.send("")
    assert host.wait() == 0


@pytest.mark.parametrize("kind, advice", [("gcc-thread", "--supervise"),
                                          ("clang-thread", "--supervise"),
                                          ("clang-memory", "attach")])
def test_build_that_cannot_be_profiled_names_another_way(kind, advice):
    refused = run(PPROFD, "run", child(kind), check=False)
    assert refused.returncode == 126 and advice in refused.stderr
    preloaded = run(*_fixed_layout(), "env", f"LD_PRELOAD={PRELOAD}",
                    f"PPROFD_LISTEN={free_port()}", child(kind))
    assert preloaded.stdout == "ran\n" and re.fullmatch(f"pprofd: .*{advice}.*\n", preloaded.stderr)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("sanitizer", ["thread", "address"])
def test_sanitized_build_is_profiled_when_supervised(launch, compiler, sanitizer):
    program = build("wrappers/threads_and_forks.c", f"-fsanitize={sanitizer}", compiler=compiler)
    host = launch.run(*_fixed_layout(), program, flags=["--supervise", "--hz", 1000])
    host.wait_for(lambda: host.profile(seconds=0.5).total("sanitized_work"), "its samples")
    host.send("")
    assert (host.wait(), host.stdout, host.stderr.splitlines()[1:]) == (0, "ok\n", [])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_supervised_thread_sanitizer_still_finds_races(compiler):
    program = build("wrappers/threads_and_forks.c", "-fsanitize=thread", compiler=compiler)
    result = run(*_fixed_layout(), PPROFD, "run", "--supervise", "--listen", free_port(), program,
                 "race", check=False)
    assert "data race" in result.stderr and "global 'total'" in result.stderr
