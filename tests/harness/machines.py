"""`machine` is where the programs run: here, or in the emulated one of scripts/test-arm."""

import os

from .emulated import EmulatedMachine
from .local import LOCAL

_board = os.environ.get("PPROFD_TEST_ARM")
machine = EmulatedMachine(_board, os.environ["PPROFD_SYSROOT"]) if _board else LOCAL
