"""A 32-bit process under a 64-bit pprofd: a refusal or a comment, and no wrong stack."""

import platform

import pytest

from harness import PPROFD, build, run, wait_until
from harness.process import needs_perf_events

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


def lingering():
    return build("wrappers/child_32.S", "-m32", "-nostdlib", "-static", "-DLINGERS", name="narrow")


def test_attach_refuses(launch, workdir):
    target = launch.plain(lingering())
    target.wait_for_output("ran")
    result = run(PPROFD, "attach", "--seconds", 0.1, "--output", workdir / "cpu.pb.gz", target.pid,
                 check=False)
    assert result.returncode == 1 and "is a 32-bit program" in result.stderr


@needs_perf_events
@pytest.mark.parametrize("kind", ["profile", "wall"])
def test_child_is_unsampled_with_a_comment(launch, kind):
    host = launch.run("sh", "-c", f"{lingering()}; true", flags=["--supervise"])
    host.wait_for_output("ran")

    def profile_with_child():
        profile = host.profile(kind, seconds=0.2)
        return profile.total(thread="narrow") > 0 and profile
    profile = wait_until(profile_with_child)
    assert {sample.stack for sample in profile.select(thread="narrow")} == {("[unsampled]",)}
    assert any("32-bit programs is [unsampled]" in comment for comment in profile.comments)
