"""A runtime's own frames, through the tracer interface."""

import errno

import pytest

from harness import ROOT, free_port
from harness.runtimes import build_linked, gather, history

pytestmark = pytest.mark.both_placements

RESULTS = ["success", "empty", "overflow", "failure"]
FRAMES = ("[unknown Test code]", "frame 1", "frame 0")


@pytest.fixture
def host(launch):
    return launch.run(build_linked("runtimes/tracer.c"), flags=["--hz", 1000])


@pytest.mark.always_both
def test_toy_interpreter(launch):
    program = build_linked(ROOT / "examples/toy_interpreter.c")
    if launch.supervised:
        host = launch.run(program, flags=["--hz", 1000])
    else:
        address = f"127.0.0.1:{free_port()}"
        host = launch.plain(program, address=address,
                            env={"PPROFD_LISTEN": address, "PPROFD_HZ": "1000"})
        host.wait_for_port()
    profile = gather(host, 500, "checksum")
    order = ("main", "interpret", "script", "native_for_each", "interpret", "each_row", "checksum")
    assert profile.share(where=lambda sample: sample.stack[-7:] == order) > 0.95, profile.describe()
    leaves = {(sample.frames[-1].filename, sample.frames[-1].line)
              for sample in profile.select("checksum")}
    assert leaves >= {("rows.toy", 20), ("rows.toy", 21)}


@pytest.mark.parametrize("result", [*RESULTS, "nonsense"])
def test_result(host, result):
    host.order("add 0")
    host.order(f"run {RESULTS.index(result) if result in RESULTS else 99}")
    stacks = history(host).stacks("native_leaf")
    assert stacks
    for stack in stacks:
        above = stack[:stack.index("native_leaf")]
        if result == "overflow":
            assert above[0] == "[truncated]" and above[-3:] == FRAMES and len(above) > 512
            continue
        expected = FRAMES if result in ("success", "failure") else ()
        assert above[above.index("run") + 1:] == expected
        assert above[0] == ("_start" if result in RESULTS[:2] else "[missing Test frames]")
    counted = result if result in RESULTS else "failure"
    metrics = host.metrics()
    for other in {"success", "overflow", "failure", counted}:
        assert (metrics[f'pprofd_traces_total{{result="{other}"}}'] > 0) == (other == counted)


def test_tracer_slower_than_the_period_does_not_stop_the_thread(host):
    host.order("add 0")
    # Above the tick, an open request gives a busy thread a second source of signals.
    request = host.begin(seconds=60)
    assert host.order("slow 5000") == 0
    request.connection.close()


def test_tracer_in_a_bare_child_leaves_its_parent_alone(launch):
    host = launch.run(build_linked("runtimes/tracer.c"), flags=["--heap", "--heap-rate", 1])
    host.order("add 0")
    assert host.order("bare") == 0


def test_refusals(host):
    assert host.order("flags 2") == -errno.EINVAL
    assert host.order("add 1") == -errno.EDOM, "and if it were called it would abort"
    assert [host.order("add 0") for _ in range(7)] == [0] * 6 + [-errno.ENOSPC]
    assert host.order("run 2") == 7, "each is prepared once"
