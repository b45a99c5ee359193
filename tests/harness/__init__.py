"""What the end-to-end tests share. tests/README.md shows how to use it."""

from .endpoint import Endpoint, Response
from .go import go_pprof
from .launcher import EMBEDDED, SUPERVISED, Launcher
from .local import LOCAL
from .machines import machine
from .paths import BUILD, PPROFD, PREFIX, PRELOAD, ROOT
from .process import NOBODY, Process, free_port, needs_root, run, wait_until
from .profile import Profile
from .programs import build

__all__ = [
    "BUILD", "EMBEDDED", "LOCAL", "NOBODY", "PPROFD", "PREFIX", "PRELOAD", "ROOT", "SUPERVISED",
    "Endpoint", "Launcher", "Process", "Profile", "Response", "build", "free_port", "go_pprof",
    "machine", "needs_root", "run", "wait_until",
]
