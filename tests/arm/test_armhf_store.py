"""A store that a 32-bit machine wrote opens on this one, and the other way round."""

import os
import shutil
from pathlib import Path

import pytest

from harness import LOCAL, PPROFD, build, free_port, machine
from test_store import EVER, runs, whole_past

MACHINES = {"armhf": (machine, PPROFD),
            "local": (LOCAL, Path(os.environ["PPROFD_LOCAL_PREFIX"], "bin/pprofd"))}
FIVE_GIB = 5 << 30


def serve(launch, where, verb, *arguments):
    on, pprofd = MACHINES[where]
    address = f"127.0.0.1:{free_port()}"
    server = launch.plain(pprofd, verb, "--listen", address, *arguments, address=address, on=on)
    server.wait_for_port()
    return server


def frames(profile, function):
    return {sample.frames for sample in profile.select(function)}


@pytest.mark.parametrize("writer, reader", [("armhf", "local"), ("local", "armhf")])
def test_store_opens_on_the_other_architecture(launch, workdir, writer, reader):
    """The program allocates more than 32 bits can count."""
    program = build("heap/blocks.c", "-fno-builtin", on=MACHINES[writer][0])
    host = serve(launch, writer, "run", "--heap", "--heap-rate", "64m", "--store", "written", "--",
                 program)
    for _ in range(6):
        host.order("churn_large 6000", timeout=120)
    host.order("churn_small 1000000", timeout=120)
    whole_past(host)
    host.popen.stdin.close()
    assert host.wait() == 0
    shutil.copytree(workdir / "written", workdir / "copied")

    machine.set_date()
    same, other = serve(launch, writer, "open", "written"), serve(launch, reader, "open", "copied")
    assert runs(same) == runs(other) != []
    for route, function in ("profile", "main"), ("allocs", "churn_large"):
        wanted, got = (server.profile(route, **EVER) for server in (same, other))
        assert got.stacks(function) == wanted.stacks(function) != {}
        assert frames(got, function) == frames(wanted, function)
    assert got.total("churn_large", type="alloc_space") > FIVE_GIB
