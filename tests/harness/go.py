"""Go's own pprof client, and its compiler."""

import hashlib
import tempfile

from .paths import cache_directory, locked
from .process import run
from .runtimes import PROGRAMS, find_program, find_version


def go_pprof(*arguments, check=True):
    """Runs `go tool pprof ARGUMENTS` where it keeps no copy, and returns the finished process."""
    with tempfile.TemporaryDirectory() as directory:
        return run("go", "tool", "pprof", *arguments, check=check, cwd=directory, timeout=240,
                   env={"PPROF_TMPDIR": directory, "PPROF_BINARY_PATH": directory})


def find_go(version):
    """Debian's, or else the one in a directory of scripts/fetch-interpreters."""
    return find_program("go") if version == "debian" else find_version(version, "go")


def build_go(version, *flags, cgo=True, c_flags=""):
    """Builds programs/runtimes/go, once for each set of arguments."""
    go, source = find_go(version), PROGRAMS / "go"
    digest = hashlib.sha256(repr([go, source, flags, cgo, c_flags]).encode())
    for path in sorted(source.iterdir()):
        digest.update(path.read_bytes())
    directory = cache_directory() / digest.hexdigest()[:20]
    directory.mkdir(exist_ok=True)
    with locked(directory / "lock"):
        if not (directory / "built").exists():
            files = ["."] if cgo else ["main.go"]
            run(go, "build", "-buildvcs=false", "-o", directory / "workload", *flags, *files,
                cwd=source, timeout=550,
                env={"GOCACHE": f"{cache_directory()}/go", "CGO_ENABLED": str(int(cgo)),
                     "CC": "gcc", **({"CGO_CFLAGS": f"-O2 -g {c_flags}"} if c_flags else {})})
            (directory / "built").touch()
    return directory / "workload"
