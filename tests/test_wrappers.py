"""Start-up and the wrappers leave nothing that the host can read back, and take no lock."""

import errno
import re
import socket

import pytest

from harness import PPROFD, PRELOAD, ROOT, build, free_port, run

pytestmark = pytest.mark.both_placements

TSYNC = 1  # a seccomp filter for all threads
ALL_FLAGS = [pytest.param([], id="plain"), pytest.param(["--heap", "--locks"], id="heap-locks")]


def output_of(launch, *command, flags=(), **options):
    return run(PPROFD, "run", *launch.placement_flags, "--listen", free_port(), *flags, "--",
               *command, timeout=30, **options).stdout


@pytest.mark.embedded_only("it shows the key of an embedded family")
def test_run_leaves_the_environment_where_it_is(launch):
    assert re.fullmatch(r"in place\n[0-9a-f]+(-[0-9a-f]+)+\n",
                        output_of(launch, build("wrappers/environment.c")))


def test_preloading_keeps_envp_valid():
    result = run(build("wrappers/environment.c"),
                 env={"LD_PRELOAD": PRELOAD, "PPROFD_LISTEN": free_port()})
    assert re.search(r"\n[0-9a-f]+(-[0-9a-f]+)+\n", result.stdout) and result.stderr == ""


@pytest.mark.parametrize("flags", ALL_FLAGS)
@pytest.mark.parametrize("when", ["from main", "before our constructor"])
def test_first_calls_need_no_dynamic_linker(launch, flags, when):
    plugin = build("wrappers/first_calls.c", "-shared", "-fPIC", "-Wl,-z,now", name="plugin.so")
    if when == "from main":
        command = [build("wrappers/load.c"), plugin]
    else:
        loader = build("wrappers/first_calls.c", "-shared", "-fPIC", "-DLOADER", name="loader.so")
        command = [build("wrappers/load.c", "-Wl,--no-as-needed", loader)]
    assert output_of(launch, *command, flags=flags, env={"PLUGIN": plugin}) == "ok\n"


@pytest.mark.always_both
@pytest.mark.parametrize("flags", ALL_FLAGS)
def test_host_reads_back_what_it_would_alone(launch, flags):
    program = build("wrappers/read_back.c")
    assert output_of(launch, program, flags=flags).splitlines() == run(program).stdout.splitlines()


@pytest.mark.parametrize("attempt", ["bad_prctl", "bad_filter 0", f"bad_filter {TSYNC}"])
def test_refused_filter_changes_nothing(launch, attempt):
    host = launch.run(build("wrappers/filters.c"))
    assert host.order(attempt) == errno.EINVAL
    request = host.begin(seconds=60)
    host.order("work")
    host.order("child_work")
    host.send("")
    profile = request.profile()
    assert profile.total("work") and profile.total("child_work"), profile.describe()


def test_second_filter_makes_no_call_that_the_first_forbids(launch):
    host = launch.run(build("wrappers/filters.c"))
    assert host.order("forbid_writev") == 0 and host.order(f"bad_filter {TSYNC}") == errno.EINVAL


def test_refused_filter_after_a_harmless_one_leaves_it_serving(launch):
    host = launch.run(build("wrappers/filters.c"))
    assert host.order("filter") == 0 and host.order(f"bad_filter {TSYNC}") == errno.EINVAL
    assert host.get("cmdline").status == 200 and "profiling again" in host.stderr


@pytest.mark.always_both
@pytest.mark.parametrize("commands", ["filter_older_thread", "filter,filter_older_thread",
                                      "end_with_a_tracer"])
def test_program_ends_by_itself_under_its_filter(launch, commands):
    host = launch.run(build("wrappers/filters.c"))
    host.send(commands.replace(",", "\n"))
    assert host.wait(20) == 0, host.describe()


@pytest.mark.always_both
def test_program_under_harmless_filters_is_profiled(launch):
    refuse = build("refuse.c")
    host = launch.run(refuse, refuse, build("lifecycle.c"), flags=["--heap", "--heap-rate", 1],
                      wait=False)
    kept_bytes = host.order("keep")
    assert host.profile("heap").total("main", "keep") == kept_bytes


@pytest.mark.parametrize("reused", [False, True])
def test_messages_go_only_to_the_first_standard_error(launch, reused):
    host = launch.run(build("wrappers/filters.c"))
    if reused:
        assert host.order("reuse_stderr") == 2
    assert host.order(f"filter {TSYNC}") == 0
    assert ("no longer profiling" in host.stderr) != reused
    assert not reused or (launch.directory / "data").read_text() == ""


@pytest.mark.embedded_only("pprofd_start")
def test_late_start_does_not_write_to_a_file_in_place_of_standard_error(launch):
    script = ("import ctypes, os, sys; os.close(2); data = open('data', 'w'); "
              "print(data.fileno(), ctypes.CDLL(sys.argv[1]).pprofd_start(None))")
    host = launch.plain("/usr/bin/python3", "-c", script, PRELOAD, env={"PPROFD_HZ": "often"})
    assert host.wait() == 0 and host.stdout == f"2 {-errno.EINVAL}\n"
    assert (launch.directory / "data").read_text() == ""


@pytest.mark.embedded_only("the library opens the port")
def test_message_past_the_file_size_limit_does_not_kill(launch):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        script = 'ulimit -f 0; exec env "$@" sh -c "exit 3" 2>log'
        host = launch.plain("sh", "-c", script, "sh", f"LD_PRELOAD={PRELOAD}",
                            f"PPROFD_LISTEN={busy.getsockname()[1]}")
        assert host.wait() == 3


def test_go_without_cgo_is_sent_no_signal(launch):
    program = launch.directory / "notified"
    run("go", "build", "-buildmode=pie", "-o", program,
        ROOT / "tests/programs/wrappers/notified.go", env={"CGO_ENABLED": 0})
    host = launch.run(program, flags=["--hz", 1000], wait=False)
    host.wait_for(lambda: host.cpu_seconds() > 0.2, "some work")
    profile = host.profile(seconds=0.3)
    if launch.supervised:
        assert profile.select("main.main") or any(
            name.startswith("[not profiled: ") for name in profile.functions())
    else:
        assert any("pprofd attach" in comment for comment in profile.comments), profile.describe()
    host.popen.stdin.close()
    assert (host.wait(), host.stdout) == (0, "")


@pytest.mark.embedded_only("only a thread within the process can delete its timers")
def test_signal_is_given_up_to_a_bare_handler(launch):
    host = launch.run(build("wrappers/bare_handlers.c"))
    host.order("take_all")
    host.wait_for(lambda: any("itself" in comment for comment in
                              host.profile(seconds=0.2).comments), "the profiler to notice")
    assert host.order("work") == 0


def test_bare_handler_is_explained(launch):
    host = launch.run(build("wrappers/bare_handlers.c"))
    host.order("take_all")

    def explained():
        host.send("work")
        return "--signal" in str(host.profile(seconds=0.3).comments)
    host.wait_for(explained, "a comment")
