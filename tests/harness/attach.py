"""Starts `pprofd attach`."""

from .paths import PPROFD
from .process import free_port


def attach(launch, pid, *flags, under=(), **options):
    address = f"127.0.0.1:{free_port()}"
    profiler = launch.plain(*under, PPROFD, "attach", "--listen", address, *flags, pid,
                            address=address, **options)
    profiler.wait_for_port()
    return profiler
