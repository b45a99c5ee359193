"""--debuginfod, and the cache that is read without it."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import (BUILD, NOBODY, PPROFD, PREFIX, ROOT, Profile, build, free_port, needs_root,
                     run, wait_until)
from harness.daemon import Host
from harness.debuginfod import (STACK, client_environment, held_server, notes, start_debuginfod,
                                strip, stripped_program, with_supplement)
from harness.named_files import LINKERS, copy, line_of, program, with_linker
from harness.names import build_id
from harness.pprof_files import save
from harness.process import cpu_seconds, needs_perf_events
from harness.supervised import named

FLAGS = ["--debuginfod", "--hz", 250]
PAST = {"from": "-10m"}


@pytest.fixture
def server(launch):
    with held_server(launch) as held:
        yield held


def work_then_stop(host):
    """Every sample of the program's is then in the past. Returns its pid."""
    host.wait_for_output("ready")
    pid = host.wait_for(lambda: [pid for pid in host.all_pids() if Path(
        f"/proc/{pid}/comm").read_text() == "inlined\n"], "the program")[0]
    wait_until(lambda: cpu_seconds(pid) > 0.2, "it to work")
    os.kill(pid, signal.SIGSTOP)
    return pid


def await_profile(endpoint, condition, what, **query):
    last = []

    def met():
        last[:] = [endpoint.profile(**query)]
        return condition(last[0])
    try:
        wait_until(met, what)
    except AssertionError as error:
        raise AssertionError(f"{error}\n{last and last[0].describe()}") from None
    return last[0]


def unnamed(profile, path):
    return {name for name in profile.functions() if name.startswith(f"{path.name}+0x")}


def assert_named(profile):
    sampled = profile.total("__libc_start_call_main")
    assert profile.total(*STACK) > 0.9 * sampled > 0, profile.describe()
    loop = {line_of("inner works") - 1, line_of("inner works")}
    assert loop & {sample.frames[-1].line for sample in profile.select(*STACK)}


def await_names(endpoint, **query):
    profile = await_profile(endpoint, lambda profile: profile.total(*STACK) and not any(
        "still being" in note for note in notes(profile)), "the names", **query)
    assert_named(profile)
    assert not any("inlined" in note for note in notes(profile))
    return profile


def await_note(endpoint, start, path, **query):
    def find(profile):
        return [note for note in notes(profile) if note.startswith(start) and path.name in note]
    profile = await_profile(endpoint, find, repr(start), **query)
    return profile, find(profile)[0]


def start_command(launch, name, *arguments, **options):
    address = f"127.0.0.1:{free_port()}"
    process = launch.plain(PPROFD, name, "--listen", address, *arguments, address=address,
                           **options)
    process.wait_for_port()
    return process


def record(launch, path, *flags, env=None):
    """A whole run of the program, which is killed. Returns pprofd's process, still running."""
    host = launch.plain(PPROFD, "run", "--hz", 250, *flags, path, env=env)
    os.kill(work_then_stop(host), signal.SIGKILL)
    return host


def test_answers_do_not_wait_and_the_past_is_renamed(launch, workdir, server):
    path, debug = stripped_program(workdir)
    identity = server.add(debug)
    host = launch.run(path, flags=FLAGS, env=server.env)
    pid = work_then_stop(host)
    before, _ = await_note(host, "Debug files are still being downloaded", path, **PAST)
    server.await_request(identity)
    assert unnamed(before, path) and not before.total("outer")
    server.release()
    after = await_names(host, **PAST)
    assert not unnamed(after, path) and server.asked.count(identity) == 1
    for other in pid, named(host, "pprofd-gather"):
        assert not re.search("libdebuginfod|libcurl", Path(f"/proc/{other}/maps").read_text())


def test_output_has_the_names_and_the_supplement(launch, workdir):
    path = copy(program(), workdir)
    with_supplement(path, workdir / "served/shared.debug", "/nonexistent/shared.debug")
    strip(path, workdir / "served")
    env = start_debuginfod(launch, workdir / "served") | {"PPROFD_DEBUGINFOD": "on"}
    host = record(launch, path, "--output", "cpu", env=env)
    host.wait()
    profile = Profile((workdir / "cpu").read_bytes())
    assert_named(profile)
    assert not notes(profile) and "inner" in host.stderr
    assert not any("dwz" in comment for comment in profile.comments)


def test_output_waits_until_it_is_told_to_stop(launch, workdir, server):
    path, debug = stripped_program(workdir)
    server.add(debug)
    host = record(launch, path, "--debuginfod", "--output", "cpu", env=server.env)
    host.wait_for(lambda: "waiting up to 60 s for debug files" in host.stderr, "the message")
    assert not (workdir / "cpu").exists()
    wait_until(lambda: host.popen.send_signal(signal.SIGINT) or not host.all_pids(), "the end")
    assert "still being downloaded" in notes(Profile((workdir / "cpu").read_bytes()))[0]
    assert "still being downloaded" in host.stderr
    assert not list(workdir.glob("cache/*/debuginfo.*"))


@pytest.mark.slow
def test_wait_for_the_output_has_a_bound(launch, workdir, server):
    path, debug = stripped_program(workdir)
    server.add(debug)
    host = record(launch, path, "--debuginfod", "--output", "cpu",
                  env=server.env | {"DEBUGINFOD_TIMEOUT": 0})
    host.wait(timeout=180)
    assert "still being downloaded" in notes(Profile((workdir / "cpu").read_bytes()))[0]


def test_closed_file_is_renamed(launch, workdir, server):
    path, debug = stripped_program(workdir)
    identity = server.add(debug)
    host = launch.run("sh", "-c", f"{path}; read line", flags=FLAGS, env=server.env)
    os.kill(work_then_stop(host), signal.SIGKILL)
    path.unlink()
    server.await_request(identity)
    descriptors = Path(f"/proc/{named(host, 'pprofd-gather')}/fd")
    wait_until(lambda: path.name not in run("ls", "-l", descriptors, check=False).stdout,
               "the file to be closed")
    assert unnamed(await_note(host, "Debug files are still", path, **PAST)[0], path)
    server.release()
    profile = await_names(host, **PAST)
    assert not any(path.name in comment for comment in profile.comments)


def test_file_that_no_server_has_is_asked_for_once(launch, workdir, server):
    path, _ = stripped_program(workdir)
    (workdir / "cache").mkdir()
    (workdir / "cache/cache_miss_s").write_text("0")  # libdebuginfod itself would ask each time
    host = launch.run(path, flags=FLAGS, env=server.env)
    work_then_stop(host)
    for _ in range(5):
        profile, _ = await_note(host, "Debug files are missing, and no debuginfod server has them",
                                path, **PAST)
    assert server.asked.count(build_id(path)) == 1
    assert not any("another build" in comment for comment in profile.comments)


@pytest.mark.parametrize("trouble, cause", [
    ("closed port", "Connection refused"), ("wrong file", "a server sent the wrong file"),
    ("too large", "File too large")])
def test_failed_download_is_told(launch, workdir, server, trouble, cause):
    path, debug = stripped_program(workdir)
    env = dict(server.env, DEBUGINFOD_RETRY_LIMIT=0)
    server.files[build_id(path)] = program("-Dinner=stale").read_bytes()
    server.release()
    if trouble == "closed port":
        env |= client_environment(launch, free_port())
    elif trouble == "too large":
        server.files[build_id(path)] = debug.read_bytes() + bytes(32 << 20)
        server.tells_size = False
        env["DEBUGINFOD_MAXSIZE"] = 1000
    host = launch.run(path, flags=FLAGS, env=env)
    work_then_stop(host)
    profile, _ = await_note(host, f"Debug files could not be downloaded ({cause})", path, **PAST)
    assert unnamed(profile, path) and not {"inner", "stale"} & profile.functions()


@pytest.mark.parametrize("variables, cause", [
    ({"DEBUGINFOD_URLS": " "}, "DEBUGINFOD_URLS is not set"),
    ({"DEBUGINFOD_CACHE_PATH": "/dev/null/cache"}, "/dev/null/cache cannot be written")])
def test_flag_that_can_do_nothing_is_told(launch, workdir, variables, cause):
    result = run(PPROFD, "run", "--debuginfod", "--output", workdir / "cpu", "echo", "ran",
                 env=client_environment(launch, free_port()) | variables)
    assert result.stdout == "ran\n"
    assert re.search(f"warning: --debuginfod will download nothing; .*{cause}", result.stderr)


@pytest.mark.parametrize("flags", [[], ["--supervise"]], ids=["embedded", "supervised"])
def test_comment_gives_the_command_that_fills_the_cache(launch, workdir, server, flags):
    path, debug = stripped_program(workdir)
    server.add(debug)
    server.release()
    cache = workdir / "it's $(touch oops) `touch oops` \\ é\t;\""
    host = launch.run(path, flags=flags, env=server.env | {"DEBUGINFOD_CACHE_PATH": cache})
    host.wait_for_output("ready")
    _, note = await_note(host, "Debug files are missing:", path, seconds=0.2)
    assert server.asked == []
    command = note.partition("DEBUGINFOD_URLS set: ")[2]
    assert f"debuginfod-find debuginfo {build_id(path)}" in command
    run("sh", "-c", command, cwd=workdir, env={"DEBUGINFOD_URLS": server.env["DEBUGINFOD_URLS"]})
    assert cache.exists() and not (workdir / "oops").exists()
    await_names(host, **PAST)
    assert server.asked == [build_id(path)]


@pytest.mark.parametrize("place", ["home", "xdg", "old"])
def test_cache_is_where_libdebuginfod_keeps_it(launch, workdir, server, place):
    path, debug = stripped_program(workdir)
    server.release()
    env = server.env | {"DEBUGINFOD_CACHE_PATH": "", "HOME": workdir,
                        "XDG_CACHE_HOME": "" if place == "home" else workdir / "xdg"}
    if place == "old":
        (workdir / ".debuginfod_client_cache").mkdir()
    run("debuginfod-find", "debuginfo", server.add(debug), env=env)
    await_names(launch.run(path, env=env), seconds=0.2)


def test_store_is_renamed_and_left_as_it_is(launch, workdir):
    path, _ = stripped_program(workdir)
    record(launch, path, "--listen", "127.0.0.1:0", "--store", "store").wait()
    path.unlink()
    stored = (workdir / "store/profiles.db").read_bytes()
    env = start_debuginfod(launch, workdir / "served")
    plain = start_command(launch, "open", "store", env=env)
    before, _ = await_note(plain, "Debug files are missing:", path)
    assert unnamed(before, path) and not (workdir / "cache").exists()
    after = await_names(start_command(launch, "open", "--debuginfod", "store", env=env))
    assert after.total() == before.total()
    assert_named(plain.profile())
    assert "inner" in run(PPROFD, "top", workdir / "store", env=env).stdout
    assert (workdir / "store/profiles.db").read_bytes() == stored


@pytest.mark.parametrize("flags", [
    with_linker(linker, f"-fuse-ld={linker} {kind}")
    for linker in LINKERS for kind in ("-pie", "-no-pie")])
def test_file_is_renamed(launch, workdir, server, flags):
    path, debug = stripped_program(workdir, *flags.split())
    server.add(debug)
    server.release()
    record(launch, path, "--output", "cpu", env=server.env).wait()
    path.unlink()
    ours = Profile((workdir / "cpu").read_bytes())
    assert unnamed(ours, path) and notes(ours) and server.asked == []
    await_names(start_command(launch, "open", "--debuginfod", "cpu", env=server.env))

    # As other profilers write it, with addresses alone.
    bare = ours.message
    for location in bare.location:
        if ours.mappings[location.mapping_id - 1].filename == str(path):
            del location.line[:]
    await_names(start_command(launch, "open", save(workdir / "bare", bare), env=server.env))

    # A mapping of another size and offset does not tell where the file was loaded.
    if "-no-pie" not in flags:
        bare.mapping[0].memory_limit += 3 * 4096
        bare.mapping[0].file_offset += 1 << 20
        viewer = start_command(launch, "open", save(workdir / "part", bare), env=server.env)
        assert not {*STACK, "unused"} & viewer.profile().functions()


def test_serve_names_an_embedded_service(launch, workdir, server, monkeypatch):
    path, debug = stripped_program(workdir)
    server.add(debug)
    with monkeypatch.context() as patch:
        for name, value in server.env.items():
            patch.setenv(name, str(value))
        host = Host(launch, "--debuginfod")
    host.start("shop", path).wait_for_output("ready")
    await_note(host.daemon, "Debug files are still", path, target="shop", seconds=0.2)
    server.release()
    profile = await_names(host.daemon, target="shop", seconds=0.2)
    assert profile.label_values("thread") == {"inlined"}
    assert "shop" in host.daemon.get("status", target="shop").text


@pytest.mark.parametrize("kind", ["heap", "allocs", "wall", "threads"])
def test_serve_changes_nothing_but_names(launch, workdir, server, monkeypatch, kind):
    service = launch.run(build("attached.c"), flags=["--heap", "--heap-rate", 1])
    service.order("sleepers 2")
    original = service.profile(kind, **{"seconds": 0.1} if kind == "wall" else {})
    with monkeypatch.context() as patch:
        for name, value in server.env.items():
            patch.setenv(name, str(value))
        host = Host(launch, "--debuginfod")
    head = (b"HTTP/1.0 200 OK\r\nContent-Type: application/octet-stream\r\n"
            b'Content-Disposition: attachment; filename="profile"\r\n\r\n')
    with host.pretend("shop", head + original.data):
        passed = Profile(host.daemon.get(kind, target="shop").body)

    def contents(profile):
        comments = [comment for comment in profile.comments
                    if comment not in notes(profile) or "attached" in comment]
        return (sorted(([frame[:6] for frame in sample.frames], list(sample.values.items()),
                        sorted(sample.labels.items())) for sample in profile.samples),
                profile.types, profile.default_type, profile.period, profile.start_seconds,
                profile.duration_seconds, comments)
    assert contents(passed) == contents(original)
    assert build_id(build("attached.c")) not in server.asked


@needs_perf_events
def test_attach(launch, workdir):
    path, _ = stripped_program(workdir)
    env = start_debuginfod(launch, workdir / "served")
    target = launch.plain(path)
    target.wait_for_output("ready")
    await_names(start_command(launch, "attach", "--debuginfod", target.pid, env=env), seconds=0.2)


@needs_root
@pytest.mark.parametrize("owner", ["root", NOBODY])
def test_downloader_has_no_powers(launch, workdir, server, owner):
    path, debug = stripped_program(workdir)
    server.add(debug)
    server.release()
    (workdir / "cache").mkdir(0o700)
    shutil.chown(workdir / "cache", owner)
    host = launch.run(path, flags=FLAGS, env=server.env)
    work_then_stop(host)
    await_names(host, **PAST)
    assert {file.owner() for file in (workdir / "cache").rglob("*")} == {owner}
    for task in Path(f"/proc/{named(host, 'pprofd-download')}/task").iterdir():
        status = dict(line.split(":\t", 1) for line in (task / "status").read_text().splitlines())
        assert status["Uid"].split()[:3] == ["65531"] * 3 and status["NoNewPrivs"] == "1"
        assert {int(status[name], 16) for name in ("CapPrm", "CapEff", "CapBnd")} == {0}


def test_downloader_writes_only_in_the_cache(workdir):
    confined = build("names/confined.c", ROOT / "daemon/download/confinement.c",
                     BUILD / ".libs/libbase.a")
    (workdir / "old").touch()
    result = run(confined, workdir / "new/cache", "new/cache/file", "new/file", "old", cwd=workdir,
                 check=False)
    if result.returncode == 77:
        pytest.skip("this kernel has no Landlock")
    assert (result.returncode, result.stdout) == (0, "new/cache/file\n")


def test_only_the_downloader_links_libdebuginfod():
    files = [path for path in PREFIX.rglob("*")
             if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    assert [path.name for path in files
            if "libdebuginfod" in run("readelf", "-d", path).stdout] == ["pprofd-download"]
