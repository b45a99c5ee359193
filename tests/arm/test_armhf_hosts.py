"""Hosts on 32-bit ARM, with its two sizes of time_t and its kernel that signals from the tick."""

import pytest

from harness import build
from harness.hosts import check_host

pytestmark = pytest.mark.both_placements

TIME_FLAGS = {32: ["-U_TIME_BITS"], 64: ["-D_TIME_BITS=64", "-D_FILE_OFFSET_BITS=64"]}


def builder(time_bits):
    return lambda source, *flags, **options: build(source, *flags, *TIME_FLAGS[time_bits],
                                                   **options)


@pytest.mark.parametrize("name", ["blocked_signals", "own_clock", "seccomp_thread", "timer_thread"])
def test_host_with_64_bit_time(launch, name):
    """The other tests build them with the compiler's default, which in Debian 12 is 32 bits."""
    check_host(launch, name, build=builder(64))


@pytest.mark.always_both(time_bits=32)
@pytest.mark.parametrize("time_bits", TIME_FLAGS)
def test_tick_interrupts_no_wait(launch, time_bits):
    """The program does little but begin and end waits, so a sample falls in each kind."""
    launch.plain("sh", "-c", "renice 19 $$; while :; do :; done")  # QEMU is slow to wake
    host = launch.run(builder(time_bits)("brief_waits.c"), flags=["--hz", 250])
    assert host.order("waits 60", timeout=120) == 0, host.describe()
    assert host.order("own_signal") == 0, host.describe()
    samples = sum(count for name, count in host.metrics().items()
                  if name.startswith("pprofd_samples_total"))
    assert samples > 60
