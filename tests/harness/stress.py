"""Keeps programs under the highest rate of sampling, for PPROFD_STRESS_SECONDS."""

import collections
import time

from .paths import PPROFD
from .process import run
from .profile import Profile
from .scripts import STRESS_SECONDS

HIGHEST_RATE = ["--hz", 5000]
STRESS_TIMEOUT = STRESS_SECONDS + 900


class Tally(collections.Counter):
    """Adds up profiles' time: all that was sampled, what is whole, and what is also named."""

    def add(self, profile):
        self.update(profiles=1, unsampled=profile.total("[unsampled]"),
                    sampled=profile.total() - profile.total("[unsampled]"),
                    whole=profile.total(where=lambda sample: sample.whole),
                    named=profile.total(where=lambda sample: sample.whole and not any(
                        name.startswith(("[unknown", "[anon]")) for name in sample.stack)))

    def share(self, key):
        return self[key] / self["sampled"]

    def __str__(self):
        return (f"stress: {self['profiles']} profiles, {self['sampled'] / 1e9:.1f} s sampled, "
                f"{self['unsampled'] / 1e9:.1f} s not; {self.share('whole'):.4f} whole, "
                f"{self.share('named'):.4f} named too")


def profile_order(host, line, check=lambda profile: None):
    """Profiles a program while it obeys its first order. Only a request raises the rate above the
    kernel's tick, so one is nearly always open."""
    tally = Tally()
    host.send(line)
    while "done" not in host.stdout:
        check(profile := host.profile(seconds=2))
        tally.add(profile)
    print(tally)
    return tally


def repeated_runs(workdir, *command):
    """Runs a command under the profiler at least once, and yields each finished process."""
    tally, limit = Tally(), time.monotonic() + STRESS_SECONDS
    while not tally or time.monotonic() < limit:
        yield run(PPROFD, "run", *HIGHEST_RATE, "--output", "stress.pb.gz", "--", *command,
                  cwd=workdir, check=False, timeout=800)
        tally.add(Profile((workdir / "stress.pb.gz").read_bytes(), full=True))
    print(tally)
