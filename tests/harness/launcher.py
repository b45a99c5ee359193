"""The ways to start a program under the profiler."""

import shutil
import tempfile
from pathlib import Path

from .machines import machine
from .paths import PPROFD, PRELOAD
from .process import Process, free_port
from .supervised import SupervisedProcess

EMBEDDED, SUPERVISED = "embedded", "supervised"


class Launcher:
    """Starts programs in a directory of its own, and ends them all when its block ends."""

    def __init__(self, placement=EMBEDDED):
        self.supervised = placement == SUPERVISED
        self.placement_flags = ["--supervise"] if self.supervised else []
        self.directory = Path(tempfile.mkdtemp(prefix="pprofd-test-", dir=machine.scratch))
        self.directory.chmod(0o1777)
        self._processes = []
        machine.set_date()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in reversed(self._processes):
            print(process.describe())  # pytest shows this if the test failed
            process.close()
        shutil.rmtree(self.directory)

    def plain(self, *command, address=None, **options):
        """Starts a command as it is. Options are `env`, `user` and those of Popen."""
        return self._start(Process, command, address, False, options)

    def run(self, *command, flags=(), address=None, wait=True, pprofd=PPROFD, under=(),
            **options):
        """Starts `UNDER pprofd run FLAGS -- COMMAND`, by default on a free port, and waits."""
        address = address or f"127.0.0.1:{free_port()}"
        command = [*under, pprofd, "run", *self.placement_flags, "--listen", address, *flags,
                   "--", *command]
        kind = SupervisedProcess if self.supervised else Process
        return self._start(kind, command, address, wait, options)

    def preload(self, *command, address=None, wait=True, env=None, **options):
        """As `run`, through LD_PRELOAD and PPROFD_LISTEN. Supervised, it is `run`."""
        if self.supervised:
            return self.run(*command, address=address, wait=wait, env=env, **options)
        address = address or f"127.0.0.1:{free_port()}"
        options["env"] = {"LD_PRELOAD": PRELOAD, "PPROFD_LISTEN": address} | (env or {})
        return self._start(Process, command, address, wait, options)

    def _start(self, kind, command, address, wait, options):
        process = kind(command, address, **{"cwd": self.directory} | options)
        self._processes.append(process)
        if wait:
            process.wait_for_port()
        return process
