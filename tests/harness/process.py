"""Starts programs, watches them and their descendants, and leaves none of them behind."""

import contextlib
import os
import random
import re
import signal
import socket
import time

import pytest

from .endpoint import Endpoint
from .machines import machine

# The user for `user=`: an ordinary one when the tests run as root, otherwise whoever runs them.
NOBODY = "nobody" if machine.is_root else None
needs_root = pytest.mark.skipif(not machine.is_root, reason="changing user needs root")
PARANOID = machine.paranoid
needs_perf_events = pytest.mark.skipif(not machine.is_root and PARANOID > 2,
                                       reason="kernel.perf_event_paranoid forbids perf events")

PORTS = range(20000, 32768)  # below the ports that the kernel gives to clients

_random = random.SystemRandom()
_port_reservations = []


def environment(extra=None, on=machine):
    return on.environment() | {name: str(value) for name, value in (extra or {}).items()}


def run(*command, env=None, check=True, timeout=120, text=True, on=machine, **options):
    """Runs a command to its end, capturing its output. With `check`, it must succeed.

    A tool that only reads or makes files can run `on=LOCAL`, wherever the programs do.
    """
    result = on.run(list(map(str, command)), env=environment(env, on), text=text, timeout=timeout,
                    **options)
    assert not check or result.returncode == 0, (
        f"{' '.join(result.args)} gave {result.returncode}\n{result.stdout}\n{result.stderr}")
    return result


def skip_unless_mountable(file_system, folder):
    if run("unshare", "--mount", "mount", "-t", file_system, "none", folder,
           check=False).returncode:
        pytest.skip("nothing can be mounted here")


def wait_until(condition, what="the condition", timeout=30):
    """Polls until `condition()` is true, and returns its value."""
    is_late = machine.deadline(timeout)
    while not (value := condition()):
        assert not is_late(), f"waited {timeout} s for {what}"
        time.sleep(0.02)
    return value


def free_port():
    """A loopback port that nothing uses, and that no parallel test will be given."""
    while True:
        port = _random.choice(PORTS)
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0pprofd-tests-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            reservation.close()
            continue
        _port_reservations.append(reservation)
        del _port_reservations[:-64]
        return port


def stat_fields(pid, on=machine):
    """/proc/PID/stat from the state on, so that field N of proc(5) is at N - 3."""
    return on.read(f"/proc/{pid}/stat").rpartition(")")[2].split()


def cpu_seconds(pid):
    """The kernel's user and system time for a whole process, ended threads included."""
    return machine.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid(3) returns


class Process(Endpoint):
    """A running program and, if it is profiled, the endpoint at `address`."""

    def __init__(self, command, address=None, env=None, on=machine, **options):
        super().__init__(address, on)
        self.command = list(map(str, command))
        self._mark = _random.randrange(1 << on.word_bits - 2, 1 << on.word_bits - 1)
        self._stdout, self._stderr = on.output_file(), on.output_file()
        self.popen = on.start(self.command, mark=self._mark, env=environment(env, on),
                              stdout=self._stdout, stderr=self._stderr, **options)
        self.pid = self.obeying_pid = self.popen.pid

    @staticmethod
    def _read(file):
        return os.pread(file.fileno(), 1 << 24, 0).decode(errors="replace")

    @property
    def stdout(self):
        return self._read(self._stdout)

    @property
    def stderr(self):
        return self._read(self._stderr)

    def describe(self):
        return (f"{' '.join(self.command)} (pid {self.pid}, status {self.popen.poll()})\n"
                f"stdout: {self.stdout[-4000:]}\nstderr: {self.stderr[-4000:]}")

    def send(self, line):
        self.popen.stdin.write(f"{line}\n".encode())
        self.popen.stdin.flush()

    def order(self, line, timeout=30):
        """Has a program built on programs/commands.h obey a line, and returns the result."""
        def answers():
            return re.findall(r"^done (\d+) (-?\d+)\n", self.stdout, re.MULTILINE)
        before = len(answers())
        self.send(line)
        pid, result = self.wait_for(lambda: answers()[before:], f"an answer to {line}", timeout)[0]
        self.obeying_pid = int(pid)
        return int(result)

    def wait(self, timeout=60):
        """The first process's exit status, or minus the signal that ended it."""
        return self.popen.wait(timeout)

    def wait_for(self, condition, what, timeout=30):
        """As wait_until, but gives up as soon as the program and its descendants have ended."""
        def met():
            alive = self.popen.poll() is None or self.family() or self.family()
            value = condition()
            assert value or alive, f"ended before {what}: {self.describe()}"
            return value
        return wait_until(met, what, timeout)

    def wait_for_output(self, pattern, timeout=30):
        """Waits for a regular expression on stdout, and returns the match."""
        return self.wait_for(lambda: re.search(pattern, self.stdout, re.MULTILINE),
                             f"the output {pattern!r}", timeout)

    def wait_for_port(self):
        self.wait_for(self.is_listening, f"a listener on {self.address}")

    def cpu_seconds(self):
        return cpu_seconds(self.pid)

    @property
    def gatherer_pid(self):
        """The process that gathers and serves for the first one."""
        return self.pid

    def family(self):
        """The pids of the program and of all its descendants that still run, daemons included."""
        return self.all_pids()

    def all_pids(self):
        """The family, and any processes of the profiler's own."""
        pids = []
        for pid in self.machine.pids():
            with contextlib.suppress(OSError):
                if f" {self._mark} " in self.machine.read(f"/proc/{pid}/limits"):
                    fields = stat_fields(pid, self.machine)
                    if fields[0] not in "ZX" or int(fields[17]) > 1:
                        pids.append(pid)
        return pids

    def close(self):
        """Kills the whole family."""
        def all_ended():
            pids = self.all_pids()
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    self.machine.kill(pid, signal.SIGKILL)
            return not pids
        self.popen.kill()
        wait_until(all_ended, "killed processes to end")
        self.popen.wait()
        for file in (self.popen.stdin, self._stdout, self._stderr):
            with contextlib.suppress(ConnectionError):
                file.close()
