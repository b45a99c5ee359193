"""CPU time goes to the code that used it: in a loop that keeps step with the kernel's tick, under a
signal handler of the program's own, and in the kernel."""

import math
import platform
import signal
from pathlib import Path

import pytest

from harness import NOBODY, PPROFD, build, free_port, needs_root, wait_until
from harness.process import PARANOID, needs_perf_events

pytestmark = pytest.mark.both_placements

needs_off_tick = pytest.mark.skipif(
    platform.machine() != "x86_64" or "PREEMPT_RT" in platform.version() or PARANOID > 2
    or "Seccomp:\t0" not in Path("/proc/self/status").read_text(),
    reason="samples cannot be taken off the tick here")
# An event drifts through a paced loop's cycle, so up to 30 samples in a row fall in one part. That
# evens out over each sweep, unless other work keeps taking the core and restarts the sweep.
sweeps_the_cycle = pytest.mark.alone
FAULT_HANDLER = "handle_mm_fault"


def paced(*flags, **options):
    return build("paced.c", "-fno-ipa-icf", *flags, **options)


def profile_of(host, command, **query):
    """Returns the command's own figure too. The program ends."""
    request = host.begin(seconds=600, **query)
    truth = host.order(command, timeout=180) / 1000
    host.popen.stdin.close()
    return request.profile(), truth


def assert_split(profile, first, truth):
    """A handler's stack has the part that it interrupted too."""
    count = profile.total(type="samples",
                          where=lambda sample: sample.has(first) or sample.has("second_part"))
    assert count * profile.period > 0.6 * profile.total(), profile.describe()
    error = math.sqrt(truth * (1 - truth) / count)
    assert profile.total(first, type="samples") / count == pytest.approx(truth, abs=4.5 * error), (
        profile.describe())


def event_count(host):
    """The collector's descriptors are its own thread's. Root's supervisor leaves them to another
    process."""
    count = 0
    for pid in host.all_pids():
        tables = []
        for task in Path(f"/proc/{pid}/task").iterdir():
            try:
                tables.append(sum("perf_event" in str(fd.readlink())
                                  for fd in (task / "fd").iterdir()))
            except FileNotFoundError:
                pass
        count += max(tables, default=0)
    return count


def warm_up(host, command):
    wait_until(lambda: host.order(f"{command} 100") >= 0 and event_count(host) > 0, "a perf event")


@needs_off_tick
@sweeps_the_cycle
@pytest.mark.always_both(loop="spinning")
@pytest.mark.parametrize("loop", ["spinning", "sleeping"])
def test_paced_loop_is_split_truly(launch, loop):
    host = launch.run(paced(), flags=["--hz", 250], user=NOBODY)
    warm_up(host, loop)
    profile, truth = profile_of(host, f"{loop} 1000")
    assert_split(profile, "first_part", truth)
    assert profile.total() == pytest.approx(1e9, rel=0.04), profile.describe()


@needs_off_tick
@sweeps_the_cycle
def test_paced_loop_is_split_truly_at_a_rate_of_its_own(launch):
    profile, truth = profile_of(launch.run(paced()), "spinning 500", hz=1000)
    assert_split(profile, "first_part", truth)


@needs_off_tick
def test_page_faults_stay_with_their_function(launch):
    host = launch.run(paced(), flags=["--hz", 250])
    warm_up(host, "spinning")
    profile, truth = profile_of(host, "mixing 1500")
    assert_split(profile, "fault_pages", truth)


@needs_off_tick
def test_thread_that_switches_often_gives_up_its_event(launch):
    host = launch.run(paced())
    warm_up(host, "spinning")
    wait_until(lambda: host.order("napping 100") == 0 and event_count(host) == 0, "the event to go")


@needs_off_tick
@sweeps_the_cycle
def test_brief_paced_loop_is_split_truly(launch):
    host = launch.run(paced(), flags=["--hz", 250])
    warm_up(host, "blinking")
    profile, truth = profile_of(host, "blinking 600")
    assert_split(profile, "first_part", truth)


@needs_off_tick
def test_clock_setting_withholds_events(launch):
    host = launch.run(paced(), flags=["--clock", "tick"])
    host.order("spinning 600")
    assert event_count(host) == 0


@needs_off_tick
@pytest.mark.parametrize("number", [signal.SIGIO, signal.SIGRTMIN + 9], ids=["sigio", "ours"])
def test_events_go_when_the_program_could_notice_them(launch, number):
    host = launch.run(paced(), flags=["--signal", "RTMIN+9"])
    warm_up(host, "spinning")
    host.order(f"handle {int(number)}")
    wait_until(lambda: host.order("spinning 100") and event_count(host) == 0, "the event to go")


@pytest.mark.alone
@pytest.mark.skipif("skew_tick=1" in Path("/proc/cmdline").read_text(), reason="the tick is skewed")
def test_loop_that_sleeps_through_the_tick_has_a_comment(launch):
    profile, _ = profile_of(launch.run(paced(), flags=["--clock", "tick"]), "sleeping 1200")
    assert profile.total() == pytest.approx(1.2e9, rel=0.05), profile.describe()
    assert any("in step with the kernel's tick" in comment for comment in profile.comments)
    assert not any("block the sampling signal" in comment for comment in profile.comments)


@pytest.mark.always_both
def test_handler_that_had_yet_to_run_is_not_charged(launch):
    profile, _ = profile_of(launch.run(paced(), flags=["--clock", "tick"]), "ticking 500")
    assert profile.share("on_tick") < 0.05, profile.describe()
    assert profile.share("main", "ticking") > 0.8, profile.describe()


@needs_off_tick
@sweeps_the_cycle
def test_handler_that_works_is_charged(launch):
    host = launch.run(paced(), flags=["--hz", 250])
    warm_up(host, "spinning")
    profile, truth = profile_of(host, "handling 1000")
    assert_split(profile, "on_tick_at_length", truth)


def says_kernel(profile):
    return any("was the kernel's" in comment for comment in profile.comments)


def assert_kernel_frames(host, server):
    plain, request = server.begin(seconds=600), server.begin(seconds=600, kernel=1)
    host.order("faulting 800")
    past = server.profile(**{"from": "-10m", "kernel": 1})
    host.popen.stdin.close()
    plain, profile = plain.profile(), request.profile()
    assert profile.share("main", "fault_pages", FAULT_HANDLER) > 0.1, profile.describe()
    assert profile.share(where=lambda sample: sample.frames[-1].filename == "[kernel]") > 0.6
    assert profile.total() == pytest.approx(plain.total(), rel=0.05)
    assert {frame.mapping.filename for sample in profile.samples for frame in sample.frames
            if frame.filename == "[kernel]"} == {"[pprofd]"}, "its addresses should be hidden"
    assert not any("kernel" in comment for comment in profile.comments)
    assert FAULT_HANDLER not in plain.functions() | past.functions()
    assert says_kernel(plain) and says_kernel(past)
    assert any("the past has none" in comment for comment in past.comments)


@needs_root
@needs_perf_events
@pytest.mark.always_both
@pytest.mark.parametrize("child", [False, True], ids=["first", "child"])
def test_kernel_frames(launch, child):
    host = launch.run("sh", "-c", '"$0"; true', paced()) if child else launch.run(paced())
    host.order("faulting 100")
    assert_kernel_frames(host, host)


@needs_root
@needs_perf_events
@sweeps_the_cycle
@pytest.mark.embedded_only("it attaches")
def test_kernel_frames_and_a_paced_loop_when_attached(launch):
    host, address = launch.plain(paced()), f"127.0.0.1:{free_port()}"
    server = launch.plain(PPROFD, "attach", "--listen", address, host.pid, address=address)
    server.wait_for_port()
    truth = host.order("spinning 1000") / 1000
    assert_split(server.profile(**{"from": "-10m"}), "first_part", truth)
    assert_kernel_frames(host, server)


@pytest.mark.skipif(PARANOID < 2, reason="any user may see the kernel's stacks here")
@pytest.mark.always_both
@pytest.mark.parametrize("command", ["faulting", "spinning"])
def test_without_permission_a_comment_names_the_setting(launch, command):
    profile, _ = profile_of(launch.run(paced(), user=NOBODY), f"{command} 500", kernel=1)
    assert any("perf_event_paranoid at most 1" in comment for comment in profile.comments)
    assert says_kernel(profile) == (command == "faulting"), profile.comments
