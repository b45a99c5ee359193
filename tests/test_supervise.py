"""`pprofd run --supervise` as a parent: neither the program nor its starter sees a difference."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import PPROFD, Endpoint, Profile, build, free_port, run, wait_until
from harness.supervised import Terminal, await_state, named

SUPERVISE = [PPROFD, "run", "--supervise", "--listen", "0", "--"]
IN_SHELL = " ".join(map(str, SUPERVISE))
# Passed on after any signal that was sent before it, since it has the highest number.
MARKER = signal.SIGRTMIN + 3
CATCHABLE = sorted(set(range(1, 32)) - {signal.SIGKILL, signal.SIGSTOP}) + [signal.SIGRTMIN + 1]


def start(launch, *arguments, flags=()):
    """Returns the supervisor, and the program's pid."""
    host = launch.run(build("signalled.c"), *arguments, flags=["--supervise", *flags])
    return host, int(host.wait_for_output(r"ready (\d+)")[1])


def received(host):
    return [int(number) for number in re.findall(r"^got (\d+) ", host.stdout, re.MULTILINE)]


def received_after(host, send, count=1):
    """The signals that the program gets from `send()`, of which at least `count` are awaited."""
    before = len(received(host))
    send()
    host.wait_for(lambda: len(received(host)) >= before + count, "the signal")
    os.kill(host.pid, MARKER)
    host.wait_for(lambda: received(host)[-1] == MARKER, "the marker")
    return received(host)[before:-1]


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to pprofd", "to the group"])
@pytest.mark.parametrize("mode", ["", "leader"])
def test_each_signal_arrives_once(launch, send, mode):
    host, _ = start(launch, mode)
    for number in CATCHABLE:
        assert received_after(host, lambda: send(host.pid, number)) == [number]


def test_real_time_signals_keep_their_count_and_values(launch):
    host, _ = start(launch)
    number = signal.SIGRTMIN + 1

    def send_many():
        for _ in range(1000):
            os.kill(host.pid, number)
            os.killpg(host.pid, number)
    assert received_after(host, send_many, 2000) == [number] * 2000
    run("kill", "--queue", 42, "-s", int(number), host.pid)
    host.wait_for_output(f"got {int(number)} 42")


def test_signal_to_every_process_in_turn_arrives_once(launch):
    """As from systemd. pprofd is stopped meanwhile, so that the test's speed does not matter."""
    host, _ = start(launch)

    def send_to_all():
        os.kill(host.pid, signal.SIGSTOP)
        await_state(host.pid, "T")
        for pid in host.family():
            os.kill(pid, signal.SIGTERM)
        os.kill(host.pid, signal.SIGCONT)
    assert received_after(host, send_to_all, 2) == [signal.SIGTERM, signal.SIGCONT]
    assert host.get("cmdline").status == 200


@pytest.mark.parametrize("script, status", [
    ("exit 0", 0), ("exit 7", 7), ("exit 255", 255), ("kill -KILL $$", -signal.SIGKILL),
    ("kill -PIPE $$", -signal.SIGPIPE), ("kill -INT $$", -signal.SIGINT)])
def test_ending_passes_through(launch, script, status):
    host = launch.plain(*SUPERVISE, "sh", "-c", script)
    assert host.wait() == status
    assert host.family() == []
    assert re.fullmatch(r"pprofd: profiles at \S+\n", host.stderr)


def test_only_the_program_dumps_core(workdir):
    if Path("/proc/sys/kernel/core_pattern").read_text() != "core\n":
        pytest.skip("core dumps do not go to the current directory")
    supervisor = subprocess.Popen(["prlimit", "--core=unlimited", *SUPERVISE, "sh", "-c",
                                   "kill -SEGV $$", "crashing"], cwd=workdir)
    assert os.waitid(os.P_PID, supervisor.pid, os.WEXITED | os.WNOWAIT).si_code == os.CLD_KILLED
    assert supervisor.wait() == -signal.SIGSEGV
    (core,) = workdir.glob("core*")
    assert b"crashing\0" in core.read_bytes()


def test_program_inherits_the_same_state():
    prepare = """if True:
        import os, resource, signal, sys
        os.umask(0o027)
        resource.setrlimit(resource.RLIMIT_NOFILE, (300, 400))
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR1, signal.SIGTERM])
        os.dup2(0, 7)
        os.close(0)
        os.execvp(sys.argv[1], sys.argv[1:])"""
    for command in (["grep", "-E", "^(Umask|SigBlk|SigIgn|NSpgid|NSsid)", "/proc/self/status"],
                    ["cat", "/proc/self/limits"], ["ls", "/proc/self/fd"], ["pwd"]):
        bare, supervised = (run("/usr/bin/python3", "-c", prepare, *under, *command).stdout
                            for under in ([], SUPERVISE))
        assert supervised == bare


def test_others_see_the_program_close_its_descriptors(launch):
    reader, writer = os.pipe()
    script = f'exec "$@" >&{writer}'
    host = launch.plain("bash", "-c", script, "bash", *SUPERVISE, "bash", "-c",
                        f"echo last; exec >&- {writer}>&-; read line", pass_fds=[writer])
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == "last\n"
    host.send("")
    assert host.wait() == 0


def test_socket_activation_finds_its_pid():
    result = run("sh", "-c", 'LISTEN_PID=$$ LISTEN_PIDFDID=7 WATCHDOG_PID=1 exec "$@"', "sh",
                 *SUPERVISE, "sh", "-c", "echo $$ $LISTEN_PID $WATCHDOG_PID $LISTEN_PIDFDID")
    pid, listen_pid, watchdog_pid = result.stdout.split()
    assert (listen_pid, watchdog_pid) == (pid, "1")


def test_busy_port_is_refused_before_the_program_starts():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        result = run(PPROFD, "run", "--supervise", "--listen", busy.getsockname()[1], "echo", "ran",
                     check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(r"pprofd: .*Address already in use.*\n", result.stderr)


def test_server_describes_the_program(launch):
    host, pid = start(launch, "an argument")
    assert host.get("cmdline").text == f"{build('signalled.c')}\0an argument"
    assert f'"name":"signalled","pid":{pid},' in host.get("status").text


def test_unix_socket_is_removed(launch, workdir):
    host = launch.run("cat", flags=["--supervise"], address=f"unix:{workdir}/socket")
    host.popen.stdin.close()
    assert host.wait() == 0 and not (workdir / "socket").exists()


def test_keys_on_a_terminal(launch):
    terminal = Terminal(launch)
    terminal.type(f"{IN_SHELL} {build('signalled.c')}\n")
    terminal.expect("ready")
    supervisor = named(terminal.shell, "pprofd")
    for key, number in ("\x03", signal.SIGINT), ("\x1c", signal.SIGQUIT), ("\x1a", signal.SIGTSTP):
        terminal.type(key)
        terminal.expect(f"got {int(number)} 0\n")
        os.kill(supervisor, MARKER)
        assert "got" not in terminal.until(f"got {int(MARKER)} 0\n")
    terminal.type("hello\n")
    terminal.expect("read hello")


def test_job_control(launch):
    terminal = Terminal(launch)
    terminal.type(f"{IN_SHELL} {build('signalled.c')} stoppable\n")
    pid = int(terminal.expect(r"ready (\d+)\n")[1])
    supervisor = named(terminal.shell, "pprofd")
    terminal.type("\x1a")
    terminal.expect("Stopped.*\nprompt> ")
    await_state(pid, "T")
    terminal.type("echo status $?; set -b; bg\n")
    terminal.expect(f"status {128 + signal.SIGTSTP}\n")
    terminal.expect("Stopped")  # by reading in the background
    terminal.type("fg\n")
    terminal.expect(f"fg\n(.|\n)*got {int(signal.SIGCONT)} 0\n")
    os.kill(supervisor, MARKER)
    assert "got" not in terminal.until(f"got {int(MARKER)} 0\n")
    terminal.type("hello\n")
    terminal.expect("read hello")
    terminal.type("\x04")
    terminal.expect("prompt> ")
    terminal.type("echo status $?\n")
    terminal.expect("status 0\n")


@pytest.mark.parametrize("command", ["{} stoppable-leader", "timeout 600 {} stoppable"],
                         ids=["itself", "its child"])
def test_program_with_a_group_of_its_own_can_use_the_terminal(launch, command):
    terminal = Terminal(launch)
    terminal.type(f"{IN_SHELL} {command.format(build('signalled.c'))}\n")
    terminal.expect("ready")
    terminal.type("hello\n")
    assert "Stopped" not in terminal.until("read hello")
    terminal.type("\x04")
    terminal.expect("prompt> ")
    terminal.type("echo status $?\n")
    terminal.expect("status 0\n")


def test_interrupt_ends_the_script_that_started_it(launch, workdir):
    terminal = Terminal(launch)
    terminal.type(f"bash -c '{PPROFD} run --output cpu.pb.gz sh -c \"echo started-\\$0; exec sleep "
                  "600\"; echo went on'\n")
    terminal.expect("started-sh")
    terminal.type("\x03")
    assert "went on" not in terminal.until("prompt> ")
    Profile((workdir / "cpu.pb.gz").read_bytes(), full=True)


def test_pipeline_shares_the_terminal(launch):
    terminal = Terminal(launch)
    terminal.type(f"{IN_SHELL} sh -c 'echo; exec sleep 600' | "
                  "(read; echo asks-$?; read line </dev/tty; echo \"typed $line\")\n")
    terminal.expect("asks-0")
    terminal.type("word\n")
    terminal.expect("typed word")


def test_pipeline_gets_a_lent_terminal_back(launch):
    terminal = Terminal(launch)
    terminal.type(f"{IN_SHELL} timeout 600 sh -c 'echo asks-$? >&2; read a; echo; sleep 600' | "
                  "(read; echo asks-again-$?; read line </dev/tty; echo \"typed $line\")\n")
    terminal.expect("asks-0")
    terminal.type("first\n")
    terminal.expect("asks-again-0")
    terminal.type("word\n")
    terminal.expect("typed word")


def test_stopped_group_goes_on_when_pprofd_is_continued(launch):
    host, pid = start(launch)
    for stopped in host.pid, pid, named(host, "group-watch"):
        os.kill(stopped, signal.SIGSTOP)
        await_state(stopped, "T")
    assert received_after(host, lambda: os.kill(host.pid, signal.SIGCONT)) == [signal.SIGCONT]


@pytest.mark.parametrize("continued", ["program", "pprofd"])
def test_stopped_program_is_served(launch, continued):
    host, pid = start(launch)
    os.kill(pid, signal.SIGSTOP)
    assert os.waitid(os.P_PID, host.pid, os.WSTOPPED).si_status == signal.SIGSTOP
    assert host.profile("threads").total() == 1
    target = pid if continued == "program" else host.pid
    assert received_after(host, lambda: os.kill(target, signal.SIGCONT)) == [signal.SIGCONT]
    host.popen.stdin.close()
    assert host.wait() == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
@pytest.mark.parametrize("victim", ["pprofd", "pprofd-gather", "group-watch"])
def test_program_runs_on(launch, workdir, victim, number):
    host = launch.run(build("attached.c"), flags=["--output", "cpu.pb.gz"])
    host.order("work 50")
    pid = named(host, victim)
    os.kill(pid, number)
    for order in "work 100", "thread 20", "library 1", "short 5":
        host.order(order)
    host.send("quit 3")
    if (victim, number) == ("pprofd-gather", signal.SIGKILL):
        assert host.wait() == 3 and "it will not write cpu.pb.gz" in host.stderr
        return
    wait_until((workdir / "cpu.pb.gz").exists, "the output")
    assert Profile((workdir / "cpu.pb.gz").read_bytes(), full=True).total("main", "work")
    host.popen.send_signal(signal.SIGCONT)
    assert host.wait() == (-number if (victim, number) == ("pprofd", signal.SIGKILL) else 3)
    wait_until(lambda: not host.family(), "all to end")


@pytest.mark.parametrize("outer", [[], ["--supervise"]], ids=["embedded", "supervised"])
@pytest.mark.parametrize("inner", [[], ["--supervise"]], ids=["embedded", "supervised"])
def test_run_within_run(launch, outer, inner):
    address = f"127.0.0.1:{free_port()}"
    host = launch.run("sh", "-c", '"$@"; exit', "sh", PPROFD, "run", *inner, "--listen", address,
                      build("attached.c"), flags=outer)
    host.order("work 200")
    assert Endpoint(address).profile(**{"from": "-1m"}).total("main", "work")
    assert host.get("cmdline").body.startswith(b"sh\0")
    host.send("quit 5")
    assert host.wait() == 5


@pytest.mark.parametrize("outer", [{}, {"PPROFD_OUTPUT": "outer.folded", "PPROFD_PROFILE": "wall"}],
                         ids=["embedded", "recorded"])
def test_inner_run_takes_neither_the_port_nor_the_file(launch, workdir, outer):
    host = launch.plain(PPROFD, "run", "sh", "-c", '"$@"; ls', "sh", PPROFD, "run", "--output",
                        "inner.pb.gz", "true", env={"PPROFD_LISTEN": free_port()} | outer)
    assert (host.wait(), host.stdout) == (0, "inner.pb.gz\n")
    assert host.stderr.count("profiles at") == 1
    assert re.search("wrote inner.pb.gz: .* of CPU time", host.stderr)
    assert (workdir / "outer.folded").exists() == bool(outer)


@pytest.fixture(params=[["--mount-proc"], []], ids=["own proc", "outer proc"])
def as_pid_1(request):
    command = ["unshare", "--pid", "--fork", "--kill-child", *request.param]
    if run(*command, "true", check=False).returncode:
        pytest.skip("namespaces cannot be made here")
    return command


def test_as_pid_1(launch, workdir, as_pid_1):
    script = f"""echo parent $PPID; for i in 1 2 3; do (sleep 0 &); done
                 exec {build("attached.c")}"""
    host = launch.plain(*as_pid_1, PPROFD, "run", "--output", "cpu.pb.gz", "sh", "-c", script)
    host.order("work 100")
    assert host.stdout.startswith("parent 1\n")
    supervisor = named(host, "pprofd")
    children = Path(f"/proc/{supervisor}/task/{supervisor}/children")
    wait_until(lambda: len(children.read_text().split()) == 3, "the orphans to be reaped")
    os.kill(supervisor, signal.SIGTERM)
    assert host.wait() == 128 + signal.SIGTERM
    assert Profile((workdir / "cpu.pb.gz").read_bytes(), full=True).total("main", "work")
