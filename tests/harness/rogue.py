"""A supervised program with one child that misbehaves, and one that does not."""

import os
import time

from .paths import ROOT
from .process import wait_until
from .programs import build
from .supervised import named

MISDEEDS = ["scribble", "boast", "rejoin", "multiply", "flood", "babble"]
SOURCES = ["capture/supervised/join.c", "channel/doorbell.c", "channel/family_key.c",
           "base/buffer.c", "base/pages.c", "base/proc.c", "base/access.c"]
SECOND = 10**9
MARGIN = 16 * SECOND // 100
FAMILY_MARGIN = max(SECOND, os.cpu_count() * SECOND // 4)


def build_program():
    return build("rogue_child.c", *(ROOT / "collector" / name for name in SOURCES))


def start(launch, **options):
    return launch.run(build_program(), flags=["--supervise"], **options)


def check_misdeed(launch, misdeed, **options):
    """Holds the gatherer to "What is believed" in docs/supervise.md."""
    host = start(launch, **options)
    gatherer = named(host, "pprofd-gather")
    sibling, parent = host.order("start_sibling"), host.obeying_pid
    wait_until(lambda: host.metrics()["pprofd_members_joined_total"] == 1, "the sibling to join")
    descriptors = count_descriptors(gatherer)

    rogue = host.order(f"start_rogue {MISDEEDS.index(misdeed)}")
    host.order("work", timeout=120)
    # These two ask once, since a flood may leave no time for debug information.
    assert host.request("threads").profile().select(pid=sibling)
    last_read = time.monotonic_ns()
    while_alive = host.request("profile", **{"from": "-10m"}).profile().total(pid=rogue)
    kernel = host.order("stop_rogue")
    profile = host.profile(**{"from": "-10m"})
    ended = time.monotonic_ns()

    assert 0.45 < profile.total("main", "honest_work", pid=sibling) / SECOND < 0.55, (
        profile.describe())
    assert profile.total(pid=sibling) < 0.6 * SECOND, profile.describe()
    assert not profile.select("invented", pid=parent) + profile.select("invented", pid=sibling)
    assert while_alive <= kernel + MARGIN
    assert profile.total(pid=rogue) <= kernel + MARGIN + os.cpu_count() * (ended - last_read)
    others = profile.total(where=lambda sample: sample.labels.get("pid") not in (parent, sibling))
    assert others <= kernel + FAMILY_MARGIN + MARGIN
    if misdeed in ("boast", "rejoin"):
        assert profile.select("invented", pid=rogue), profile.describe()
    if misdeed == "multiply":
        assert others > kernel
    if misdeed == "babble":
        assert host.metrics()["pprofd_members_refused_total"] >= 9
    wait_until(lambda: count_descriptors(gatherer) <= descriptors + 16, "descriptors to be closed")
    return host


def count_descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))
