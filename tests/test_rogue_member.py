"""A member that misbehaves can neither hang nor mislead its leader."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import NOBODY, ROOT, build, needs_root, run, wait_until
from harness.process import skip_unless_mountable
from harness.rogue import FAMILY_MARGIN

LEAD_SECONDS = 0.16  # by which a process's samples may run ahead of its clock


def build_program():
    sources = ["channel/family_key.c", "embedded/wire.c", "base/buffer.c", "base/pages.c",
               "base/proc.c", "base/access.c"]
    return build("rogue_member.c", *(ROOT / "collector" / name for name in sources))


@pytest.fixture
def host(launch):
    return launch.run(build_program())


@pytest.mark.parametrize("misdeed", ["wrong_secret", "nonsense", "impossible_time", "crowd"])
def test_it_is_dropped_and_leaves_no_samples(host, misdeed):
    assert host.order(misdeed) == 1
    assert "invented" not in host.profile(**{"from": "-1m"}).functions()
    assert host.metrics()["pprofd_members_refused_total"] >= 1


def read_threads(pid, name):
    tasks = Path(f"/proc/{pid}/task")
    return run("cat", *(task / name for task in tasks.iterdir()), check=False).stdout


@needs_root
@pytest.mark.parametrize("way, stops", [("lingering_stranger", False), ("lingering_member", False),
                                        ("dead_file", False), ("dead_file", True)])
def test_descriptors_that_hang_hold_nothing_up(host, workdir, way, stops):
    (workdir / "dead").touch()
    host.order("save_key")
    command = [build_program(), way, *(workdir / "key").read_text().split("\n")]
    os.kill(host.pid, signal.SIGSTOP)
    wait_until(lambda: set(re.findall(r"\) (\w) ", read_threads(host.pid, "stat"))) == {"T"},
               "the leader to stop")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          cwd=workdir) as rogue:
        sent = rogue.stdout.readline()
        os.kill(host.pid, signal.SIGCONT)
        if sent == b"0\n":
            pytest.skip("FUSE cannot be mounted here")
        wait_until(lambda: host.metrics()["pprofd_members_refused_total"] == 1, "the refusal")
        host.order("reconnecting")
        assert host.profile(**{"from": "-1m"}).total("invented") > 0
        if way == "dead_file":
            wait_until(lambda: "pprofd-close" in read_threads(host.pid, "comm"), "the thread")
            if stops:
                assert host.order("stop") == 0
            rogue.stdin.close()
        wait_until(lambda: "pprofd-close" not in read_threads(host.pid, "comm"), "the closing")
        assert host.order("save_key") == 1, "the host runs on"


@needs_root
def test_honest_member_keeps_its_names_on_a_mount_that_the_leader_lacks(launch, workdir):
    (workdir / "own").mkdir()
    skip_unless_mountable("ramfs", workdir / "own")
    inner = ('mount -t ramfs -o mode=755 own own && cp "$0" own/family && '
             f"exec setpriv --reuid {NOBODY} own/family")
    host = launch.run("sh", "-c", 'unshare --mount sh -c "$0" "$1"; exit', inner, build("family.c"))
    host.order("work")
    wait_until(lambda: host.profile(**{"from": "-1m"}).select("steady_work"), "its names")
    assert host.metrics()["pprofd_members_refused_total"] == 0


def test_it_keeps_its_own_pid_and_its_silence_is_reported(host):
    host.order("impostor")
    profile = host.profile(**{"from": "-1m"})
    assert [sample.labels["pid"] for sample in profile.select("invented")] == [host.pid]
    assert any(f"process {host.pid} did not answer" in comment for comment in profile.comments)


@pytest.mark.parametrize("way", ["reconnecting", "executing"])
def test_it_gets_no_more_cpu_time_than_the_kernel_gave_it(host, way):
    used = host.order(way) / 1e6
    claimed = host.profile(**{"from": "-1m"}).total("invented") / 1e9
    assert 0 < claimed <= used + LEAD_SECONDS + 0.001
    assert all(value < 1000 for name, value in host.metrics().items() if "cpu_seconds" in name)


def test_it_cannot_claim_its_time_twice_in_a_fast_profile(host):
    request = host.begin(seconds=600, hz=5000)
    used = host.order("doubling") / 1e6
    host.popen.stdin.close()  # the program's end cuts the window short
    profile = request.profile()
    # What the leader fills in by itself is not the member's claim.
    others, filled = (profile.total(*names) - profile.total(*names, pid=host.pid)
                      for names in ([], ["[unsampled]"]))
    assert 0.45 <= others / 1e9 and (others - filled) / 1e9 <= used + LEAD_SECONDS


def test_its_children_share_one_pool_and_the_excess_is_reported(host):
    request = host.begin(seconds=600)
    used = host.order("forking 150") / 1e6
    claimed = host.profile(**{"from": "-1m"}).total("invented") / 1e9
    assert 0 < claimed <= used + FAMILY_MARGIN / 1e9 + 0.001
    host.popen.stdin.close()
    assert any("more CPU time than" in comment for comment in request.profile().comments)


@pytest.mark.parametrize("way", ["reaping", "not_reaping"])
def test_honest_children_keep_their_time_once_the_margin_is_spent(host, way):
    host.order("forking 30")
    used = host.order(f"{way} 300") / 1e6
    # Timers fire only at the kernel's tick, which such children often miss: at 100 Hz, 70% do.
    assert host.profile(**{"from": "-1m"}).total("brief_work") / 1e9 > 0.12 * used


@pytest.mark.parametrize("route, kind", [("allocs", 4), ("mutex", 5), ("block", 6)])
def test_totals_neither_wrap_nor_crowd_out_others(host, route, kind):
    window = host.begin(route, seconds=1)
    host.order(f"overflow {kind}")
    whole = host.profile(route)
    for profile in (whole, window.profile()):
        for column in zip(*(sample.values.values() for sample in profile.samples)):
            assert min(column) >= 0 and sum(column) < 2 ** 63
    assert [list(sample.values.values())[1] for sample in whole.select(thread="small")] == [1000]
    assert any("too large" in comment for comment in whole.comments)
    for query in ({"debug": 1}, {"format": "folded"}):
        text = host.get(route, **query).text
        assert re.search(r"\d{18}", text) and not re.search(r"(^|[ \[])-\d", text, re.M), text


@pytest.mark.parametrize("who", ["as_same_user", pytest.param("as_other_user", marks=needs_root),
                                 pytest.param("as_former_root", marks=needs_root)])
def test_only_the_leaders_user_can_name_a_folder_to_search(host, workdir, who):
    program, debug_file = build("family.c"), workdir / "chosen/stripped.debug"
    debug_file.parent.mkdir()
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", program,
        workdir / "stripped")
    offset = int(re.search(r"(\w+) t steady_work", run("nm", program).stdout)[1], 16)
    host.order(f"{who} {offset + 1}")
    profile = host.profile(**{"from": "-1m"})
    assert profile.select(thread="sender")
    assert bool(profile.select("steady_work", thread="sender")) == (who == "as_same_user")
