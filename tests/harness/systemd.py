"""A real systemd in namespaces of its own, on files that vanish with it."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from .process import run, wait_until
from .profile import Profile

BOOT = Path(__file__).with_name("boot-systemd.sh")
BOOT_SECONDS_MAX = 120


class Machine:
    def __init__(self, pid):
        self.pid = pid
        self.root = Path(f"/proc/{pid}/root")

    def command(self, *command):
        return ["nsenter", "--all", f"--target={self.pid}", *command]

    def run(self, *command, **options):
        return run(*self.command(*command), **options)

    def shell(self, script, **options):
        return self.run("sh", "-ec", script, **options)

    def fetch(self, url):
        return self.run("curl", "-sS", "--fail-with-body", url, text=False).stdout

    def profile_under_load(self, url):
        """A profile taken while redis-benchmark keeps the machine's own Redis busy."""
        script = ('redis-benchmark -l -q -P 16 -r 100000 zadd set __rand_int__ __rand_int__ '
                  f'>/dev/null & trap "kill $!" EXIT; curl -sS --fail-with-body "{url}"')
        return Profile(self.shell(script, text=False).stdout)


@contextlib.contextmanager
def own_cgroup():
    """A new cgroup below ours, so that systemd manages nothing else."""
    mounts = run("findmnt", "-nt", "cgroup2", "-o", "TARGET", check=False).stdout.split()
    ours = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    try:
        cgroup = Path(tempfile.mkdtemp(prefix="pprofd-test-", dir=mounts[0] + ours))
    except (IndexError, OSError) as error:
        pytest.skip(f"systemd needs a cgroup of its own: {error}")
    cgroup.chmod(0o755)
    try:
        yield cgroup
    finally:
        wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "shutdown")
        for directory, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(directory)


@contextlib.contextmanager
def booted():
    with own_cgroup() as cgroup, tempfile.TemporaryDirectory() as directory:
        unshare = subprocess.Popen(
            ["unshare", "--mount", "--pid", "--net", "--ipc", "--uts", "--cgroup", "--kill-child",
             BOOT, directory], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
            preexec_fn=lambda: (cgroup / "cgroup.procs").write_text("0"))
        machine = None
        try:
            wait_until(lambda: unshare.poll() is not None or (cgroup / "init.scope").exists(),
                       "systemd to start", BOOT_SECONDS_MAX)
            if unshare.poll() is not None:
                pytest.skip(f"systemd does not boot here: {unshare.stderr.read()}")
            machine = Machine(int(run("pgrep", "-P", unshare.pid).stdout))
            wait_until(lambda: machine.run("systemctl", "is-active", "test.target",
                                           check=False).returncode == 0,
                       "systemd to boot", BOOT_SECONDS_MAX)
            yield machine
        finally:
            if machine:
                print(machine.run("journalctl", "--no-pager", "-n", "80", check=False).stdout)
            unshare.send_signal(signal.SIGKILL)
            unshare.communicate()
