"""Where the sources, the build, the installation and the tests' own files are."""

import contextlib
import fcntl
import os
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PPROFD_BUILD", ROOT / "build")).resolve()
PREFIX = Path(os.environ.get("PPROFD_PREFIX", BUILD / "prefix")).resolve()
PPROFD = PREFIX / "bin/pprofd"
PRELOAD = PREFIX / "lib/libpprofd.so"


def cache_directory():
    """Outlives a run. Unlike a checkout in a home directory, any user can read it."""
    directory = Path(tempfile.gettempdir()) / f"pprofd-tests-{os.getuid()}"
    directory.mkdir(exist_ok=True)
    assert directory.lstat().st_uid == os.getuid(), f"{directory} belongs to another user"
    directory.chmod(0o755)
    return directory


@contextlib.contextmanager
def locked(path):
    """Keeps parallel test workers from building the same thing at once."""
    with open(path, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
