"""An emulated ARM machine, with the methods of local.py. It boots when it is first needed.

Only the programs run there. pytest and the compilers stay here, and share directories with it.
"""

import atexit
import functools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from .agent import SLOWEST, Agent, GuestPopen
from .paths import PREFIX, cache_directory
from .qemu import BOARDS, Qemu


class EmulatedMachine:
    emulated = True
    is_root = True
    paranoid = 2  # guest/init.sh sets it
    tick_hz = 250  # in Debian's kernels

    def __init__(self, name, sysroot):
        self.name, self.sysroot, self._board = name, Path(sysroot), BOARDS[name]
        self.processor, self.word_bits = self._board.processor, self._board.word_bits
        self.triplet = self._board.triplet
        # Only this user can enter the outer directory, whatever the guest makes in the inner one.
        self._directory = Path(tempfile.mkdtemp(prefix="pprofd-machine-"))
        atexit.register(shutil.rmtree, self._directory)
        self.scratch = self._directory / "shared"
        self.scratch.mkdir()
        self.scratch.chmod(0o755)
        sys.addaudithook(_refuse_other_processes)

    @functools.cached_property
    def _qemu(self):
        try:
            qemu = Qemu(self._board, self.sysroot, self.compiler("gcc"), self._directory,
                        [PREFIX, cache_directory()], self.scratch)
        except RuntimeError as error:
            pytest.exit(str(error))
        atexit.register(qemu.close)
        return qemu

    @functools.cached_property
    def _agent(self):
        return Agent(self._qemu.agent_port)

    @functools.cached_property
    def _gcc_version(self):
        return subprocess.check_output(["gcc", "-dumpversion"], text=True).strip()

    def compiler(self, name):
        flags = [f"--sysroot={self.sysroot}", *self._board.flags]
        if name in ("gcc", "g++"):
            return [f"{self.triplet}-{name}-{self._gcc_version}", *flags]
        if name in ("clang", "clang++"):
            return [name, f"--target={self.triplet}", *self._board.flags]
        pytest.skip(f"there is no {name} for {self.name}")

    def environment(self):
        return {"PATH": "/bin:/usr/bin", "HOME": "/tmp", "DEBUGINFOD_URLS": ""}

    def output_file(self):
        return tempfile.NamedTemporaryFile("a+b", dir=self.scratch)

    def start(self, command, **options):
        return GuestPopen(self._agent, command, **options)

    def run(self, command, timeout, text, input="", **options):
        with self.output_file() as stdout, self.output_file() as stderr:
            popen = self.start(command, stdout=stdout, stderr=stderr, mark=0, **options)
            with popen.stdin:
                popen.stdin.write(input.encode() if isinstance(input, str) else input)
            try:
                popen.wait(timeout)
            finally:
                popen.kill()
            outputs = [file.read().decode() if text else file.read() for file in (stdout, stderr)]
        return subprocess.CompletedProcess(command, popen.returncode, *outputs)

    def kill(self, pid, number):
        self._agent.call("kill", pid, int(number))

    def listdir(self, path):
        names = self._agent.call("list", path)[1].decode().split("/")
        return [name for name in names if name not in ("", ".", "..")]

    def clock_gettime(self, clock):
        return self._agent.call("get_time", clock)[0] / 1e9

    def set_date(self):
        self._agent.call("set_time", *divmod(time.time_ns(), 10**9))

    def deadline(self, seconds):
        return self._agent.deadline(seconds)

    def pids(self):
        """Without the kernel's first threads, each of which would cost an exchange."""
        return [int(name) for name in self.listdir("/proc")
                if name.isdigit() and int(name) > self._qemu.agent_pid]

    def read(self, path):
        return self._agent.call("read", path)[1].decode(errors="replace")

    def overwrite(self, path, text):
        self._agent.call("overwrite", path, text)

    def connect(self, family, peer, timeout):
        _, connection = self._agent.stream("connect", peer if family == socket.AF_UNIX else peer[1])
        connection.settimeout(timeout * SLOWEST)
        return connection


def _refuse_other_processes(event, arguments):
    """A test that bypasses `machine` with a guest's pid would reach a stranger's process here."""
    if event in ("os.kill", "os.killpg", "resource.prlimit") and arguments[0]:
        try:
            os.waitid(os.P_PID, arguments[0], os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            raise RuntimeError(f"{event} of {arguments[0]} must go through `machine`") from None
