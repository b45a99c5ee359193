"""Builds the C, C++ and Rust programs that tests profile, once for each set of flags."""

import functools
import hashlib
import os

from .local import LOCAL
from .machines import machine
from .paths import ROOT, cache_directory, locked
from .process import run

COMPILERS = {".c": "gcc", ".S": "gcc", ".cc": "g++", ".cpp": "g++", ".rs": "rustc"}
C_FLAGS = ["-O2", "-g", "-pthread", "-Wall", "-Wextra", "-D_GNU_SOURCE", f"-I{ROOT}"]
RUST_FLAGS = ["-O", "-g", "--edition=2021"]


def build(source, *flags, compiler=None, name=None, on=machine):
    """Compiles `source`, a path from tests/programs/, and returns the result's path.

    `flags` follow the defaults and the source, so they may override and may name libraries.
    The result is shared between tests: copy it before changing it.
    """
    source = (ROOT / "tests/programs" / source).resolve()
    defaults = RUST_FLAGS if source.suffix == ".rs" else C_FLAGS
    command = [*on.compiler(compiler or COMPILERS[source.suffix]), *defaults, str(source),
               *map(str, flags)]
    name = name or source.stem
    directory = cache_directory() / _fingerprint([name, *command], source)
    directory.mkdir(exist_ok=True)
    with locked(directory / "lock"):
        if not (directory / "built").exists():
            run(*command, "-o", directory / name, cwd=source.parent, timeout=300, on=LOCAL)
            (directory / "built").touch()
    return directory / name


@functools.cache
def _headers_digest(directory):
    headers = {*directory.glob("*.h"), *ROOT.glob("tests/hosts/*.h"),
               *ROOT.glob("tests/programs/**/*.h"), *ROOT.glob("collector/*.h")}
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(headers))).digest()


def _fingerprint(command, source):
    """Covers the command, the files that it names, and the headers they are likely to include."""
    named = [source.parent / word for word in command[2:] if os.path.isfile(source.parent / word)]
    digest = hashlib.sha256("\0".join(command).encode() + _headers_digest(source.parent))
    for path in named:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]
