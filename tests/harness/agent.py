"""The client of guest/agent.c, which describes the requests."""

import os
import signal
import socket
import struct
import subprocess
import threading
import time

GUEST_PORT = 2000
SLOWEST = 10  # seconds here for one in the guest, on a busy machine
PATIENCE_SECONDS = 30 * SLOWEST
HEADER = struct.Struct("<qI")
USERS = {None: 0, "root": 0, "daemon": 1, "nobody": 65534}  # as in guest/init.sh


class Agent:
    def __init__(self, port):
        self._port, self._lock = port, threading.Lock()
        self._shared = self._open()

    def call(self, *words):
        """The result and the answer's bytes. A failure is raised as the guest's OSError."""
        with self._lock:
            try:
                return _exchange(self._shared, words)
            except GuestFailure as failure:
                raise failure.error from None
            except BaseException:  # such as a test's timeout, with the answer still to come
                self._shared.close()
                self._shared = self._open()
                raise

    def stream(self, *words):
        """For a request that takes over its connection: the result, and that socket."""
        connection = self._open()
        try:
            return _exchange(connection, words)[0], connection
        except GuestFailure as failure:
            connection.close()
            raise failure.error from None

    def deadline(self, seconds):
        """The time must pass both here and in the guest, whose clock keeps its own pace."""
        def guest_seconds():
            return self.call("get_time", time.CLOCK_MONOTONIC)[0] / 1e9
        here, there = time.monotonic() + seconds, guest_seconds() + seconds
        return lambda: time.monotonic() >= here and guest_seconds() >= there

    def _open(self):
        connection = socket.create_connection(("127.0.0.1", self._port), PATIENCE_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection


class GuestFailure(Exception):
    """Keeps an error in the guest apart from one on the way there."""

    def __init__(self, number, words):
        self.error = OSError(number, os.strerror(number), " ".join(map(str, words)))


def _exchange(connection, words):
    request = b"".join(os.fsencode(str(word)) + b"\0" for word in words)
    connection.sendall(struct.pack("<I", len(request)) + request)
    result, size = HEADER.unpack(_receive(connection, HEADER.size))
    answer = _receive(connection, size)
    if result < 0:
        raise GuestFailure(-result, words)
    return result, answer


def _receive(connection, size):
    data = b""
    while len(data) < size:
        chunk = connection.recv(size - len(data))
        assert chunk, "the emulated machine has stopped"
        data += chunk
    return data


class GuestPopen:
    """What the tests use of subprocess.Popen, for a process in the guest."""

    def __init__(self, agent, command, env, stdout, stderr, mark, user=None, cwd="/tmp"):
        self._agent, self.args, self.returncode = agent, command, None
        self.pid, connection = agent.stream(
            "start", USERS[user], mark, cwd, stdout.name, stderr.name,
            *(f"{name}={value}" for name, value in env.items()), "", *command)
        with connection:
            self.stdin = connection.makefile("wb")

    def poll(self):
        if self.returncode is None and (status := self._agent.call("reap", self.pid)[1]):
            self.returncode = os.waitstatus_to_exitcode(int(status))
        return self.returncode

    def wait(self, timeout=PATIENCE_SECONDS):
        is_late = self._agent.deadline(timeout)
        while self.poll() is None:
            if is_late():
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.03)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            self._agent.call("kill", self.pid, int(number))

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
