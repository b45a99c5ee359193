"""The ways to start a program under the profiler."""

import shutil
import tempfile
from pathlib import Path

from .paths import PPROFD, PRELOAD
from .process import Process, free_port


class Launcher:
    """Starts programs in a directory of its own, and ends them all when its block ends."""

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="pprofd-test-"))
        self.directory.chmod(0o1777)
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in reversed(self._processes):
            print(process.describe())  # pytest shows this if the test failed
            process.close()
        shutil.rmtree(self.directory)

    def plain(self, *command, address=None, **options):
        """Starts a command as it is. Options are `env`, `user` and those of Popen."""
        options.setdefault("cwd", self.directory)
        self._processes.append(Process(command, address, **options))
        return self._processes[-1]

    def run(self, *command, flags=(), address=None, wait=True, pprofd=PPROFD, **options):
        """Starts `pprofd run FLAGS -- COMMAND`, by default on a free port, and waits for it."""
        address = address or f"127.0.0.1:{free_port()}"
        command = [pprofd, "run", "--listen", address, *flags, "--", *command]
        return self._serving(command, address, wait, options)

    def preload(self, *command, address=None, wait=True, env=None, **options):
        """As `run`, through LD_PRELOAD and PPROFD_LISTEN."""
        address = address or f"127.0.0.1:{free_port()}"
        options["env"] = {"LD_PRELOAD": PRELOAD, "PPROFD_LISTEN": address} | (env or {})
        return self._serving(command, address, wait, options)

    def _serving(self, command, address, wait, options):
        process = self.plain(*command, address=address, **options)
        if wait:
            process.wait_for_port()
        return process
