"""`pprofd serve` with a runtime directory of its own, and services for it, real and pretended."""

import contextlib
import json
import os
import re
import socket
import threading

from .paths import PPROFD
from .process import free_port, run


class Host:
    """The daemon is `daemon`, a Process."""

    def __init__(self, launch, *flags, user=None):
        self.launch = launch
        self.directory = launch.directory / "run"
        address = f"127.0.0.1:{free_port()}"
        self.daemon = launch.plain(PPROFD, "serve", "--listen", address, "--runtime-dir",
                                   self.directory, *flags, address=address, user=user)
        self.daemon.wait_for_port()

    def targets(self, **options):
        """The labels of what /targets lists, by target."""
        response = self.daemon.get("/targets", **options)
        assert (response.status, response.headers["Content-Type"]) == (200, "application/json")
        labels = [entry["labels"] for entry in json.loads(response.body)]
        by_target = {entry["__param_target"]: entry for entry in labels}
        assert len(by_target) == len(labels), labels
        return by_target

    def ps(self, **options):
        """The rows of `pprofd ps`."""
        lines = run(PPROFD, "ps", "--runtime-dir", self.directory, **options).stdout.splitlines()
        return [dict(zip(lines[0].split(), re.split("  +", line))) for line in lines[1:]]

    def start(self, name, *command, flags=(), **options):
        """Starts a program with --listen daemon, and waits until it is listed."""
        process = self.launch.run(*command, address="daemon", wait=False, **options,
                                  flags=["--runtime-dir", self.directory, "--name", name, *flags])

        def listed():
            pids = {str(process.pid), *map(str, process.all_pids())}
            return pids & {row["PID"] for row in self.ps()}
        process.wait_for(listed, f"{name} to be listed")
        return process

    @contextlib.contextmanager
    def pretend(self, name, answer=None):
        """A socket that sends `answer` to each request, or with None stays silent. It yields a list
        of (request, connection) that grows."""
        received = []

        def serve(listener):
            with contextlib.suppress(OSError):
                while True:
                    connection, _ = listener.accept()
                    if request := connection.recv(1 << 16):
                        received.append((request, connection))
                    if not request or answer is not None:
                        with connection, contextlib.suppress(ConnectionError):
                            connection.sendall(answer or b"")

        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(os.fsencode(self.directory / f"{name}.{os.getuid()}.1.sock"))
            listener.listen()
            thread = threading.Thread(target=serve, args=[listener])
            thread.start()
            try:
                yield received
            finally:
                listener.shutdown(socket.SHUT_RDWR)
                thread.join()
                for _, connection in received:
                    connection.close()


def stored_profile(endpoint, route="profile", **query):
    """Asks once, since names that were stored in a hurry never improve."""
    return endpoint.request(route, **query).profile()


def open_store(launch, path, *flags):
    """Starts `pprofd open`, and returns its Process."""
    address = f"127.0.0.1:{free_port()}"
    viewer = launch.plain(PPROFD, "open", "--listen", address, *flags, path, address=address)
    viewer.wait_for_port()
    return viewer


def symbols(endpoint, addresses):
    """What the symbol route says of them."""
    answer = endpoint.get("symbol", method="POST", body="+".join(map(hex, addresses)).encode())
    head, *lines = answer.text.splitlines()
    assert (answer.status, head) == (200, "num_symbols: 1")
    return {int(address, 16): name for address, name in (line.split(" ", 1) for line in lines)}
