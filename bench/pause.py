"""Runs bench/pause.c, alone or under a runtime's functions, and checks its samples."""

from typing import NamedTuple


class Pause(NamedTuple):
    sent: int
    sample_ns: int
    empty_ns: int

    @property
    def ratio(self):
        return self.sample_ns / self.empty_ns


def read(host):
    figures = host.wait_for_output(r"(\d+) samples, (\d+) ns each, empty handler (\d+) ns", 120)
    return Pause(*map(int, figures.groups()))


def measure(launch, command, frames):
    """Only a run counts whose samples have these frames."""
    host = launch.run(*command)
    pause = read(host)
    profile = host.profile(**{"from": "-5m"})
    found = profile.total(*frames, "pause_work", type="samples", where=lambda sample: sample.whole)
    # A supervisor believes only as many of these forged samples as there was CPU time for.
    taken = host.metrics().total("pprofd_samples_total") if launch.supervised else found
    assert found > 0 and taken >= pause.sent, profile.describe()
    return pause
