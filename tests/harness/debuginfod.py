"""Stripped programs, and two servers on loopback for their debug files: elfutils' own, and one that
a test controls."""

import contextlib
import http.server
import re
import shutil
import threading
from pathlib import Path

import pytest

from .endpoint import Endpoint
from .named_files import copy, program
from .names import build_id
from .process import free_port, run, wait_until
from .programs import build

STACK = ("main", "entry", "outer", "middle", "inner")


def strip(path, folder):
    """Moves its debug information to a file in that folder, and leaves no link to it."""
    folder.mkdir(parents=True, exist_ok=True)
    debug = folder / f"{path.name}.debug"
    run("objcopy", "--only-keep-debug", path, debug)
    run("strip", path)
    return debug


def stripped_program(workdir, *flags):
    """It spins in STACK. Its debug file is in workdir/served."""
    path = copy(program(*flags), workdir)
    return path, strip(path, workdir / "served")


def with_supplement(path, supplement, recorded):
    """Has dwz move entries to `supplement`, which the program expects at `recorded`."""
    other = copy(program("-O1"), path.with_name("other"))
    supplement.parent.mkdir(parents=True, exist_ok=True)
    run("dwz", "-m", supplement, "-M", recorded, path, other)
    other.unlink()


def notes(profile):
    """The comments on debug files."""
    return [comment for comment in profile.comments if comment.startswith("Debug files ")]


def comments_beyond_stock_files(profile, *ours):
    """Every comment, but for one on the system's own stripped files, which `ours` are not."""
    return [comment for comment in profile.comments
            if not comment.startswith("Debug files are missing:") or
            any(str(path) in comment for path in ours)]


def start_debuginfod(launch, folder):
    """Serves the files in that folder, and returns the environment for a client."""
    if not shutil.which("debuginfod"):
        pytest.skip("debuginfod is not installed")
    port = free_port()
    server = launch.plain(
        "debuginfod", "-F", "-p", port, "-d", ":memory:", "-c", 1, "-t", 0, "-g", 0, folder,
        address=f"127.0.0.1:{port}",
        env={"LD_PRELOAD": build("names/loopback.c", "-shared", "-fPIC", name="loopback.so"),
             "DEBUGINFOD_CACHE_PATH": launch.directory / "server-cache"})
    server.wait_for_port()
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    listeners = re.findall(rf"(\w+):{port:04X} 0+:0000 0A", tables)
    assert listeners and all(address.endswith("0100007F") for address in listeners), listeners
    for file in folder.iterdir():
        route = f"/buildid/{build_id(file)}/debuginfo"
        server.wait_for(lambda: Endpoint(server.address).get(route).status == 200, f"{file} there")
    return client_environment(launch, port)


def client_environment(launch, port):
    return {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
            "DEBUGINFOD_CACHE_PATH": launch.directory / "cache"}


class HeldServer(http.server.ThreadingHTTPServer):
    """Has `files`, by build id, and sends none until `release`. `asked` lists each request's id."""

    def __init__(self, launch):
        super().__init__(("127.0.0.1", free_port()), _Handler)
        self.env = client_environment(launch, self.server_port)
        self.files, self.asked, self.released = {}, [], threading.Event()
        self.tells_size = True

    def add(self, debug_file):
        self.files[build_id(debug_file)] = debug_file.read_bytes()
        return build_id(debug_file)

    def release(self):
        self.released.set()

    def await_request(self, identity):
        wait_until(lambda: identity in self.asked, f"a request for {identity}")


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        identity = self.path.split("/")[-2]
        self.server.asked.append(identity)
        body = self.server.files.get(identity)
        if body:
            self.server.released.wait()
        with contextlib.suppress(ConnectionError):
            self.send_response(200 if body else 404)
            if self.server.tells_size:
                self.send_header("Content-Length", len(body or b""))
            self.end_headers()
            self.wfile.write(body or b"")

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def held_server(launch):
    with HeldServer(launch) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.05])
        thread.start()
        try:
            yield server
        finally:
            server.release()
            server.shutdown()
            thread.join()
