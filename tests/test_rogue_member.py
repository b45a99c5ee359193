"""A member that misbehaves can neither hang nor mislead its leader."""

import pytest

from harness import ROOT, build


@pytest.fixture
def host(launch):
    sources = ["channel/family_key.c", "embedded/wire.c", "base/buffer.c", "base/proc.c", "base/access.c"]
    return launch.run(build("rogue_member.c", *(ROOT / "collector" / name for name in sources)))


@pytest.mark.parametrize("misdeed", ["wrong_secret", "nonsense", "impossible_time", "crowd"])
def test_it_is_dropped_and_leaves_no_samples(host, misdeed):
    assert host.order(misdeed) == 1
    assert "invented" not in host.profile(**{"from": "-1m"}).functions()
    assert host.metrics()["pprofd_members_refused_total"] >= 1


def test_it_keeps_its_own_pid_and_its_silence_is_reported(host):
    host.order("impostor")
    profile = host.profile(**{"from": "-1m"})
    assert [sample.labels["pid"] for sample in profile.select("invented")] == [host.pid]
    assert any(f"process {host.pid} did not answer" in comment for comment in profile.comments)
