"""The processes of `pprofd run --supervise`, and a shell on a real terminal."""

import contextlib
import os
import pty
import re
import select
import signal

from .machines import machine
from .process import Process, stat_fields, wait_until

PROFILER_NAMES = {"pprofd", "pprofd-gather", "pprofd-broker", "pprofd-store", "pprofd-download",
                  "pprofd-push", "group-watch"}
EXIT_SIGNAL = 35  # among the fields of /proc/PID/stat that follow the name


def _read(path):
    """Empty once the process has gone."""
    try:
        return machine.read(path)
    except (FileNotFoundError, ProcessLookupError):
        return ""


def _is_filter_trial(pid):
    """Under a seccomp filter, pprofd first has a brief child whose end sends no signal."""
    try:
        return int(stat_fields(pid)[EXIT_SIGNAL]) != signal.SIGCHLD
    except (FileNotFoundError, ProcessLookupError):
        return True


class SupervisedProcess(Process):
    """`pid` and `family()` are the program's, as they are embedded. `popen` is pprofd."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        children = f"/proc/{self.popen.pid}/task/{self.popen.pid}/children"
        wait_until(lambda: self._find_program(_read(children).split()), "pprofd to fork")

    def _find_program(self, children):
        """It is the oldest child but for a trial, and is reaped only as pprofd ends."""
        children = [int(child) for child in children if not _is_filter_trial(child)]
        self.pid = self.obeying_pid = children[0] if children else None
        return children or self.popen.poll() is not None

    def wait_for_port(self):
        """The port opens before the program starts, so this waits for that too."""
        super().wait_for_port()
        self.wait_for(self._has_started, "the program to load the library")

    def _has_started(self):
        try:
            maps = _read(f"/proc/{self.pid}/maps")
        except PermissionError:  # it has got as far as to hide
            return True
        return not maps or "/memfd:pprofd" in maps

    @property
    def gatherer_pid(self):
        return named(self, "pprofd-gather")

    def family(self):
        """One that has gone since it was listed has no name, and may have been either's."""
        return [pid for pid in self.all_pids()
                if pid == self.pid or _read(f"/proc/{pid}/comm")[:-1] not in {"", *PROFILER_NAMES}]


def named(process, name):
    """The pid of the one in its family that has this name, such as pprofd-gather."""
    def find():
        for pid in process.all_pids():
            with contextlib.suppress(OSError):
                if machine.read(f"/proc/{pid}/comm") == f"{name}\n":
                    return pid
    return process.wait_for(find, name)


def await_state(pid, states):
    wait_until(lambda: stat_fields(pid)[0] in states, f"process {pid} to be in state {states}")


class Terminal:
    """An interactive bash, with job control, on a pseudo-terminal."""

    def __init__(self, launch):
        self._keys, line = pty.openpty()
        self._screen = ""
        self.shell = launch.plain(
            "bash", "-c",
            f"PS1='prompt> ' exec bash --norc --noediting -i <>{os.ttyname(line)} >&0 2>&0",
            env={"HISTFILE": "/dev/null", "LC_ALL": "C"})
        self.expect("prompt> ")
        os.close(line)

    def __del__(self):
        os.close(self._keys)

    def type(self, text):
        os.write(self._keys, text.encode())

    def expect(self, pattern):
        """Waits for a regular expression, and returns the match. Its text is then used up."""
        def found():
            while select.select([self._keys], [], [], 0)[0]:
                self._screen += os.read(self._keys, 4096).decode().replace("\r", "")
            return re.search(pattern, self._screen)
        try:
            match = wait_until(found, repr(pattern))
        except AssertionError as error:
            raise AssertionError(f"{error} on\n{self._screen}") from None
        self._screen = self._screen[match.end():]
        return match

    def until(self, pattern):
        """What is shown before that."""
        match = self.expect(pattern)
        return match.string[:match.start()]
