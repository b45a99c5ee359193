"""The tarball of scripts/bundle, in roots that hold nothing but a program and its C library."""

import os
import re
import shutil
import ssl
from pathlib import Path

import pytest

from harness import BUILD, PREFIX, ROOT, Profile, build, free_port, needs_root, receivers, run
from harness.debuginfod import held_server, stripped_program
from harness.musl import build_musl, needs_musl
from harness.paths import locked
from harness.supervised import named

receive = receivers.receive

UNKNOWN_USER = 54321
PPROFD = "/opt/pprofd/bin/pprofd"
LIBRARIES = [pytest.param(build, id="glibc"), pytest.param(build_musl, id="musl", marks=needs_musl)]


@pytest.fixture(scope="module")
def bundle(launch_shared):
    """Its top folder."""
    if not shutil.which("dpkg-query"):
        pytest.skip("a bundle is made from Debian's packages")
    folder = launch_shared.directory
    with locked(BUILD / "dist.lock"):
        run(ROOT / "scripts/bundle", "bundle.tar.gz", cwd=folder, timeout=600,
            env={"PPROFD_BUILD": BUILD, "PPROFD_PREFIX": PREFIX})
    run("tar", "-xf", "bundle.tar.gz", cwd=folder)
    assert sorted(os.listdir(folder)) == ["bundle.tar.gz", "pprofd"]
    return folder / "pprofd"


def place(bundle, path):
    return shutil.copytree(bundle, path, symlinks=True, copy_function=os.link)


class Root:
    """A folder with the bundle, /proc and a writable /data. It has no /dev, /etc or /tmp."""

    def __init__(self, bundle, path):
        if run("unshare", "--pid", "--fork", "--mount-proc", "true", check=False).returncode:
            pytest.skip("no namespace can be made here")
        self.path = path
        place(bundle, path / "opt/pprofd")
        (path / "proc").mkdir()
        (path / "usr/lib").mkdir(parents=True)
        (path / "lib").symlink_to("usr/lib")  # as in any image of today's Debian
        (path / "data").mkdir()
        (path / "data").chmod(0o777)

    def add(self, program, name):
        """With its dynamic linker and its libraries."""
        shutil.copy(program, self.path / name)
        linker = re.search(r"interpreter: (.*)\]", run("readelf", "-l", program).stdout)
        listing = run(linker[1], "--list", program).stdout if linker else ""
        for library in re.findall(r"(/\S+) \(", listing):
            (self.path / library[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, self.path / library[1:])
        return f"/{name}"

    def entry(self, user=UNKNOWN_USER):
        """What runs a command as PID 1 there, with perf events forbidden."""
        return [build("refuse.c"), shutil.which("unshare"), "--pid", "--fork", "--kill-child",
                "--mount-proc", f"--root={self.path}", "--wd=/data", f"--setuid={user}",
                f"--setgid={user}"]

    def run(self, *arguments, user=UNKNOWN_USER, **options):
        return run(*self.entry(user), PPROFD, *arguments, **options)

    def profile(self, name):
        return Profile((self.path / "data" / name).read_bytes())


@pytest.fixture
def root(bundle, workdir):
    return Root(bundle, workdir / "root")


def assert_named_and_whole(profile):
    assert profile.whole_share() >= 0.95, profile.describe()
    assert profile.total("work", "qsort") or profile.total("work", "qsort_r"), profile.describe()
    ours = [frame for sample in profile.samples for frame in sample.frames if frame.name == "work"]
    assert ours and all(frame.filename.endswith("libc_work.c") and frame.line for frame in ours)


@needs_root
@pytest.mark.parametrize("user", [UNKNOWN_USER, pytest.param(0, marks=pytest.mark.slow)])
@pytest.mark.parametrize("builder", LIBRARIES)
def test_live_profiles_in_a_bare_root(launch, root, builder, user):
    program = root.add(builder("libc_work.c", "-lm"), "app")
    address = f"127.0.0.1:{free_port()}"
    host = launch.plain(*root.entry(user), PPROFD, "run", "--supervise", "--heap", "--locks",
                        "--listen", address, "--", program, 0, address=address)
    host.wait_for_port()
    past = {"from": "-10m"}
    host.wait_for(lambda: host.profile(**past).total("main", "work") > 0.8e9, "enough samples", 90)
    assert_named_and_whole(host.profile(**past))
    assert host.profile("allocs").total("main", "work")
    assert host.profile("threadcreate").total("main") == 3
    assert b"<html" in host.get("ui").body.lower()
    assert host.stderr.splitlines()[1:] == []


@needs_root
@pytest.mark.parametrize("builder", LIBRARIES)
def test_store_and_its_readers_in_a_bare_root(launch, root, builder):
    program = root.add(builder("libc_work.c", "-lm"), "app")
    root.run("run", "--store", "store", "--output", "cpu", "--hz", 250, program, 50, user=0)
    assert_named_and_whole(root.profile("cpu"))
    for source in ("store", "cpu"):
        assert re.search(r"%.* work\b", root.run("top", source, user=0).stdout)
    address = f"127.0.0.1:{free_port()}"
    server = launch.plain(*root.entry(0), PPROFD, "open", "--listen", address, "store",
                          address=address)
    server.wait_for_port()
    assert_named_and_whole(server.profile(**{"from": "-10m"}))


@needs_root
@pytest.mark.parametrize("builder", LIBRARIES)
def test_child_of_a_static_program_in_a_bare_root(root, builder):
    """As under tini-static or gosu."""
    static = root.add(build("wrappers/child.c", "-static"), "static")
    program = root.add(builder("libc_work.c", "-lm"), "app")
    for command in ([static], [root.add(builder("wrappers/child.c"), "child"), static]):
        root.run("run", "--output", "cpu", *command, program, 30)
        assert root.profile("cpu").total("work", where=lambda sample: sample.whole)


@needs_root
def test_downloader_in_a_bare_root(launch, root, workdir):
    path, debug = stripped_program(workdir)
    program = root.add(path, "app")
    address = f"127.0.0.1:{free_port()}"
    with held_server(launch) as server:
        server.add(debug)
        server.release()
        host = launch.plain(*root.entry(), PPROFD, "run", "--debuginfod", "--listen", address,
                            program, address=address,
                            env=server.env | {"DEBUGINFOD_CACHE_PATH": "/data/cache"})
        host.wait_for_port()
        host.wait_for(lambda: host.profile(seconds=0.2).total("outer", "inner"), "the names")


@needs_root
def test_pushing_from_a_bare_root(root, receive):
    """By name and over TLS, from an image with the usual files for both and no library."""
    (root.path / "etc/ssl/certs").mkdir(parents=True)
    (root.path / "etc/hosts").write_text("127.0.0.1 localhost\n")
    certificate, key = root.path / "etc/ssl/certs/ca-certificates.crt", root.path.parent / "key"
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost",
        "-keyout", key, "-out", certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    both = [receive(protocol, tls=context) for protocol in ("otlp", "pyroscope")]
    flags = [str(word).replace("127.0.0.1", "localhost") for each in both for word in each.flags()]
    program = root.add(build("libc_work.c", "-lm"), "app")
    result = root.run("run", "--listen", 0, *flags, program, 30)
    assert both[0].total("work") == both[1].total("work") > 0, result.stderr


def example_commands():
    """The entry point of each example, up to the program."""
    folder = ROOT / "examples/containers"
    docker = re.search(r"^ENTRYPOINT (\[.*?\])", (folder / "Dockerfile").read_text(), re.M | re.S)
    pod = re.search(r"command: (\[.*?\])", (folder / "pod.yaml").read_text(), re.S)
    for found in docker, pod:
        words = re.findall(r'[^][\s,"\\]+', found[1])
        yield words[:words.index("--") + 1]


@needs_root
@pytest.mark.parametrize("command", list(example_commands()), ids=["docker", "kubernetes"])
def test_command_of_the_example(launch, root, command):
    token = root.path / command[command.index("--token-file") + 1][1:]
    token.parent.mkdir(parents=True)
    token.write_text("secret\n")
    address = f"127.0.0.1:{free_port()}"
    command = [address if word == "0.0.0.0:6060" else word for word in command]
    assert address in command
    host = launch.plain(*root.entry(), *command, root.add(build("idle.c"), "app"), address=address)
    host.wait_for_port()
    assert host.get("threads").status == 401
    assert host.get("threads", headers={"Authorization": "Bearer secret"}).status == 200


def test_program_inherits_nothing_of_the_bundles_linker(bundle):
    """The image's own settings are for the program, and must not reach pprofd's processes."""
    given = {"LD_LIBRARY_PATH": "/absent", "LD_PRELOAD": "libanl.so.1"}

    def environment(*command):
        result = run(*command, "env", "-0", env=given)
        return dict(entry.split("=", 1) for entry in result.stdout.split("\0")[:-1]), result.stderr
    plain, _ = environment()
    profiled, messages = environment(bundle / "bin/pprofd", "run", "--listen", free_port())
    assert {name: value for name, value in profiled.items() if not name.startswith("PPROFD_")} == (
        plain | {"LD_PRELOAD": f"{bundle}/lib/libpprofd.so:libanl.so.1"})
    assert messages.splitlines()[1:] == []


@pytest.mark.parametrize("builder", LIBRARIES)
def test_moved_bundle_uses_only_its_own_files(launch, bundle, workdir, builder):
    moved = place(bundle, workdir / "some where")
    (workdir / "link").symlink_to(moved / "bin/pprofd")
    host = launch.run(builder("libc_work.c", "-lm"), 0, pprofd=workdir / "link")
    host.wait_for(lambda: host.profile("threadcreate").total("main"), "the library to report")
    for name in ("pprofd-gather", "group-watch"):
        maps = Path(f"/proc/{named(host, name)}/maps").read_text()
        code = re.findall(r" r-xp \S+ \S+ \d+ +(/.*)", maps)
        assert code and all(path.startswith(str(moved)) for path in code), code


def test_every_private_program_is_there_and_links(bundle):
    private = bundle / "lib/pprofd"
    names = {path.name for path in (PREFIX / "lib/pprofd").iterdir()
             if path.suffix not in (".so", ".la")}
    assert names == {path.name for path in private.iterdir() if path.is_symlink()}
    for name in names:
        listing = run(private / name, "--inhibit-cache", "--library-path", "$ORIGIN", "--list",
                      private / "bundled" / name).stdout
        assert all(path.startswith(str(private)) for path in re.findall(r"=> (\S+)", listing))


def test_every_library_has_its_licence(bundle):
    licences = bundle / "share/licences"
    listed = re.findall(r"^(\S+)\t", (licences / "README").read_text(), re.M)
    assert all((licences / name).stat().st_size > 100 for name in listed)
    architecture = run("dpkg", "--print-architecture").stdout.strip()
    installed = run("dpkg-query", "-L", *[f"{name}:{architecture}" for name in listed]).stdout
    assert {path.name for path in (bundle / "lib/pprofd/bundled").glob("lib*")} <= set(
        map(os.path.basename, installed.splitlines()))
    for text in filter(Path.is_file, licences.iterdir()):
        for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", text.read_text()):
            assert (licences / "common-licenses" / name).is_file() == Path(
                "/usr/share/common-licenses", name).is_file()


def test_preloaded_libraries_need_only_glibc_2_34():
    for part in ("", "-heap", "-locks"):
        headers = run("objdump", "-p", PREFIX / f"lib/libpprofd{part}.so").stdout
        assert all(re.fullmatch(r"2\.([0-9]|[12][0-9]|3[0-4])(\.\d+)?", version)
                   for version in re.findall(r" GLIBC_(\S+)", headers)), headers


def test_usage(tmp_path):
    script = ROOT / "scripts/bundle"
    assert "usage:" in run(script, check=False).stderr
    result = run(script, tmp_path / "absent/bundle.tar.gz", check=False)
    assert result.returncode == 1 and "cannot write" in result.stderr
