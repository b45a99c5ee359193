"""`pprofd run`: what it passes on, and what it refuses."""

import os
import re
import shutil
import signal
import socket

import pytest

from harness import NOBODY, PPROFD, PREFIX, PRELOAD, ROOT, Endpoint, build, needs_root, run

ANY_PORT = ["--listen", "0"]


def environment_seen(*flags, pprofd=PPROFD, **options):
    result = run(pprofd, "run", *ANY_PORT, *flags, "env", "-0", **options)
    return dict(entry.split("=", 1) for entry in result.stdout.split("\0") if entry)


def refusal(*arguments, status, pprofd=PPROFD, **options):
    result = run(pprofd, *arguments, check=False, **options)
    assert (result.returncode, result.stdout) == (status, ""), result
    assert re.fullmatch(r"pprofd: [^\n]+\n", result.stderr), result.stderr
    return result.stderr


def executable(path, content, mode=0o755):
    path.write_bytes(content)
    path.chmod(mode)
    return path


def announced(process):
    pattern = r"pprofd: profiles at http://(127.0.0.1:[1-9]\d*)/debug/pprof/\n"
    endpoint = Endpoint(process.wait_for(lambda: re.fullmatch(pattern, process.stderr), "a URL")[1])
    process.wait_for(endpoint.is_listening, "the announced port")
    return endpoint


def test_program_takes_the_place_of_pprofd(launch):
    script = 'echo "$$ $0"; read line; exit 7'
    host = launch.plain(PPROFD, "run", *ANY_PORT, "sh", "-c", script, "--hz")
    assert announced(host).get("cmdline").body.startswith(b"sh\0-c\0")
    host.send("")
    assert host.wait() == 7
    assert host.stdout == f"{host.pid} --hz\n"
    assert host.stderr.count("\n") == 1


def test_signals_reach_the_program(launch):
    host = launch.run(build("idle.c"))
    os.kill(host.pid, signal.SIGTERM)
    assert host.wait() == -signal.SIGTERM


def test_flags_become_variables(workdir):
    (workdir / "token").write_text("secret\n")
    seen = environment_seen("--hz=250", "--history", "90S", "--token-file", "token",
                            cwd=workdir, env={"PPROFD_HZ": "overridden", "PPROFD_NAME": "shop"})
    assert re.fullmatch(r"127.0.0.1:[1-9]\d*", seen["PPROFD_LISTEN"])
    assert [seen[f"PPROFD_{name}"] for name in ("HZ", "HISTORY", "NAME")] == ["250", "90S", "shop"]
    assert seen["PPROFD_TOKEN_FILE"] == str(workdir / "token")


def test_own_preloads_are_kept_after_ours():
    seen = environment_seen(env={"LD_PRELOAD": f"libm.so.6 {PRELOAD}:libz.so.1"})
    assert seen["LD_PRELOAD"] == f"{PRELOAD}:libm.so.6:libz.so.1"


def test_heap_and_locks_are_preloaded_between_ours_and_the_users():
    seen = environment_seen("--locks", "--heap", "--heap-rate=64k", env={"LD_PRELOAD": "libm.so.6"})
    assert [os.path.basename(entry) for entry in seen["LD_PRELOAD"].split(":")] == \
        ["libpprofd.so", "libpprofd-heap.so", "libpprofd-locks.so", "libm.so.6"]
    assert seen["PPROFD_HEAP_RATE"] == "64k"


def test_run_within_run_starts_a_service_of_its_own(launch):
    outer = launch.run("sh", "-c", f'"{PPROFD}" run --listen unix:inner "$0"; :', build("idle.c"))
    inner = Endpoint(f"unix:{launch.directory}/inner")
    outer.wait_for_output("ready")
    outer.wait_for(inner.is_listening, "the inner service")
    assert inner.get("cmdline").body.rstrip(b"\0") == bytes(build("idle.c"))
    assert outer.get("cmdline").body.startswith(b"sh\0")


@pytest.mark.parametrize("name", ["moved", "with two spaces"])
def test_prefix_can_move(launch, name):
    prefix = shutil.copytree(PREFIX, launch.directory / name, symlinks=True)
    (launch.directory / "link").symlink_to(prefix / "bin/pprofd")
    host = launch.plain(launch.directory / "link", "run", *ANY_PORT, build("idle.c"), user=NOBODY)
    assert announced(host).get("cmdline").status == 200
    with open(f"/proc/{host.pid}/maps") as maps:
        mapped = maps.read()
    assert f"{prefix}/lib/libpprofd.so" in mapped and str(PREFIX) not in mapped


def test_command_loads_only_libc():
    assert re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", PPROFD).stdout) == ["libc.so.6"]


@pytest.mark.parametrize("arguments, cause", [
    ("", "missing command"),
    ("walk", 'unknown command "walk"'),
    ("run", "missing argument"),
    ("run --", "missing argument"),
    ("run --hist 1m true", "unknown option --hist"),
    ("run -x true", "unknown option -x"),
    ("run --hz", "--hz needs a value"),
    ("run --name -- true", "--name needs a value"),
    ("run --hz 0 true", '--hz: "0" is not a whole number from 1 to 5000'),
    ("run --history soon true", '--history: "soon"'),
    ("run --heap-rate 0 true", '--heap-rate: "0"'),
    ("run --signal SIGPROF true", "not a real-time signal"),
    ("run --listen 70000 true", "not from 0 to 65535"),
    ("run --listen shop.example:80 true", "names are not looked up"),
    ("run --name a/b true", "slash"),
    ("run --profile wall true", "--profile needs --output"),
    ("run --profile speed --output x true", '"speed" is not one of'),
    ("run --profile threads --output x true", "no thread is left"),
])
def test_bad_command_line(arguments, cause):
    assert cause in refusal(*arguments.split(), status=2)


def test_bad_variable():
    assert "PPROFD_HISTORY" in refusal("run", "true", status=2, env={"PPROFD_HISTORY": "x"})


def test_busy_port():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        message = refusal("run", "--listen", port, "echo", "ran", status=1)
    assert f"127.0.0.1:{port}: Address already in use" in message


def test_trying_the_port_lets_no_client_in():
    calls = run("strace", "-e", "trace=bind,listen,execve", PPROFD, "run", *ANY_PORT, "true").stderr
    assert re.findall(r"^(\w+)\(", calls, re.MULTILINE)[:3] == ["execve", "bind", "execve"]


def test_unreadable_token_file(workdir):
    message = refusal("run", *ANY_PORT, "--token-file", workdir / "none", "true", status=1)
    assert f"token file {workdir}/none: No such file" in message


def test_program_that_cannot_be_run(workdir):
    assert "not found in PATH" in refusal("run", "no-such-program", status=127)
    assert "No such file" in refusal("run", workdir / "none", status=127)
    assert "Is a directory" in refusal("run", workdir, status=126)
    executable(workdir / "text", b"", 0o644)
    assert "Permission denied" in refusal("run", "text", status=126, env={"PATH": workdir})
    assert "CRLF" in refusal("run", executable(workdir / "dos", b"#!/bin/sh\r\n"), status=127)


@pytest.mark.parametrize("flag, cause", [
    ("-static", "`pprofd attach PID`"),
    ("-static", "`pprofd run --supervise`"),
    ("-static-pie", "statically linked"),
    ("-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1", "does not use glibc"),
])
def test_program_that_would_not_load_the_library(workdir, flag, cause):
    program = build("idle.c", flag)
    assert cause in refusal("run", program, status=126)
    for line in (f"#! {program} -x\n", f"#!/usr/bin/env {program.name}\n"):
        script = executable(workdir / "script", line.encode())
        message = refusal("run", script, status=126, env={"PATH": program.parent})
        assert f"is a script, and {program}" in message and cause in message


@pytest.mark.parametrize("offset, value", [(4, 1), (18, 243)], ids=["32-bit", "risc-v"])
def test_foreign_architecture(workdir, offset, value):
    content = bytearray(build("idle.c").read_bytes())
    content[offset] = value
    assert "architecture" in refusal("run", executable(workdir / "foreign", content), status=126)


@pytest.mark.parametrize("mode, cause", [(0o4700, "setuid"), (0o2710, "setgid")])
def test_program_that_gains_privileges(workdir, mode, cause):
    program = executable(workdir / "program", build("idle.c").read_bytes(), mode)
    assert cause in refusal("run", program, status=126)


@needs_root
def test_file_capabilities(workdir):
    program = executable(workdir / "program", build("idle.c").read_bytes())
    run("setcap", "cap_net_bind_service+p", program)
    pprofd = shutil.copy(PPROFD, workdir)
    assert "file capabilities" in refusal("run", program, status=126, pprofd=pprofd, user=NOBODY)


@pytest.mark.parametrize("first_line", ["#!/bin/sh", "#!/usr/bin/env sh", "# none"])
def test_scripts_run(workdir, first_line):
    script = executable(workdir / "script", f'{first_line}\necho "$1"\n'.encode())
    assert run(PPROFD, "run", *ANY_PORT, script, "a b").stdout == "a b\n"


def test_version():
    assert re.fullmatch(r"pprofd \d+\.\d+\.\d+\n", run(PPROFD, "--version").stdout)


def test_help_manual_and_docs_name_every_flag():
    commands = re.findall(r"^  ([a-z]+) ", run(PPROFD, "--help").stdout, re.MULTILINE)
    assert {"run", "serve", "ps"} <= set(commands)
    page = PREFIX / "share/man/man1/pprofd.1"
    assert run("man", "--warnings", "-l", page).stderr == ""
    manual = page.read_text().replace("\\-", "-")
    docs = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    for command in commands:
        names = re.findall(r"--[a-z-]+|PPROFD_\w+", run(PPROFD, command, "--help").stdout)
        assert names and f"pprofd {command}" in manual
        assert [name for name in names if name not in manual or name not in docs] == []


@pytest.mark.parametrize("words, offered", [
    ("s", "serve"),
    ("run --hi", "--history"),
    ("top --fa", "--fail-above"),
    ("top --profile threads", "threads"),
    ("attach --o", "--output"),
    ("attach --c", "--children"),
    ("run --profile h", "heap"),
    ("run --supervise redis-benchm", "redis-benchmark"),
    ("serve --to", "--token-file"),
    ("run --listen d", "daemon"),
    ("attach --listen d", "daemon"),
    ("run --heap redis-benchm", "redis-benchmark"),
    ("run --listen localhost : 1 --hz = 5 -- redis-benchm", "redis-benchmark"),
])
def test_completion(words, offered):
    line = re.sub(" ([:=]) ", r"\1", words)  # bash splits words at these too
    script = f"""
        . /usr/share/bash-completion/bash_completion
        . "{PREFIX}/share/bash-completion/completions/pprofd"
        COMP_WORDS=("{PPROFD}" {words}) COMP_LINE="{PPROFD} {line}"
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)) COMP_POINT=${{#COMP_LINE}}
        _pprofd "{PPROFD}"
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    assert set(run("bash", "-c", script).stdout.split()) == {offered}
