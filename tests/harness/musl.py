"""Programs that use musl."""

import pytest

from .paths import BUILD, PREFIX
from .programs import build

needs_musl = pytest.mark.skipif(not (PREFIX / "lib/libpprofd.musl.so").exists(),
                                reason="pprofd was built without musl")


def build_musl(source, *flags, **options):
    """As `build`, with the kernel's headers as the musl build of pprofd has them."""
    return build(source, "-idirafter", BUILD / "musl/include", *flags, compiler="musl-gcc",
                 **options)
