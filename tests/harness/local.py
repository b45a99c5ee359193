"""The machine that pytest runs on. emulated.py has the same methods for another."""

import os
import platform
import pwd
import resource
import socket
import struct
import subprocess
import tempfile
import time
from pathlib import Path

# Linux no longer enforces this limit, yet it survives fork, exec, setsid, setuid and an
# overwritten environment. A unique value therefore marks all that descends from one program.
RLIMIT_LOCKS = 10


class LocalMachine:
    emulated = False
    processor = platform.machine()
    word_bits = 8 * struct.calcsize("P")
    is_root = os.getuid() == 0
    paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    tick_hz = round(1 / time.clock_getres(6))  # CLOCK_MONOTONIC_COARSE
    scratch = None  # where to make files that both the tests and the programs use

    kill = staticmethod(os.kill)
    listdir = staticmethod(os.listdir)
    clock_gettime = staticmethod(time.clock_gettime)

    def compiler(self, name):
        """The command that stands for gcc, g++ or clang."""
        return [name]

    def environment(self):
        """The tests' own, without any profiler setting or proxy."""
        return {name: value for name, value in os.environ.items()
                if not name.startswith(("PPROFD_", "OTEL_", "PYROSCOPE_"))
                and not name.lower().endswith("_proxy")}

    def output_file(self):
        return tempfile.TemporaryFile("a+b")

    def start(self, command, mark, user=None, **options):
        """A Popen in a session of its own, with `mark` as its limit on locks."""
        if user:
            options |= {"user": user, "group": pwd.getpwnam(user).pw_gid, "extra_groups": []}
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, start_new_session=True, **options,
            preexec_fn=lambda: resource.setrlimit(RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY)))

    def run(self, command, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run(command, capture_output=True, **options)

    def set_date(self):
        """Brings the machine's date back to this one's."""

    def deadline(self, seconds):
        """A function that says whether so long has passed for the programs."""
        end = time.monotonic() + seconds
        return lambda: time.monotonic() >= end

    def pids(self):
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]

    def read(self, path):
        return Path(path).read_bytes().decode(errors="replace")

    def overwrite(self, path, text):
        """Writes over the start of a file, so that a program that has mapped it sees that."""
        with open(path, "r+") as file:
            file.write(text)

    def connect(self, family, peer, timeout):
        connection = socket.socket(family)
        connection.settimeout(timeout)
        try:
            connection.connect(peer)
        except OSError:
            connection.close()
            raise
        return connection


LOCAL = LocalMachine()
