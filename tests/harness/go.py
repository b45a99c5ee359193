"""Go's own pprof client."""

import tempfile

from .process import run


def go_pprof(*arguments, check=True):
    """Runs `go tool pprof ARGUMENTS` where it keeps no copy, and returns the finished process."""
    with tempfile.TemporaryDirectory() as directory:
        return run("go", "tool", "pprof", *arguments, check=check, cwd=directory, timeout=240,
                   env={"PPROF_TMPDIR": directory, "PPROF_BINARY_PATH": directory})
