"""Boots Debian's ARM kernel under qemu-system, with guest/init.sh as its first process."""

import re
import shutil
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from .agent import GUEST_PORT

GUEST_FILES = Path(__file__).with_name("guest")
BOOT_SECONDS_MAX = 400
MEMORY_MIB = 2048  # which sets `ulimit -i`, and perf events need over 4,100
# Time passes by the instruction, 8 ns for each, so the load on this machine does not distort what
# the guest measures, and a sample can land on any instruction. That allows only one processor.
CLOCK = ["-icount", "shift=3", "-smp", 1]


@dataclass
class Board:
    processor: str  # as uname gives it
    word_bits: int
    triplet: str
    flags: list  # for every test program
    qemu: list


BOARDS = {
    "armhf": Board("armv7l", 32, "arm-linux-gnueabihf", ["-funwind-tables"],
                   ["qemu-system-arm", "-machine", "virt,highmem=off", "-cpu", "cortex-a15"]),
    # It signs return addresses, with a hash that is quick to emulate.
    "arm64": Board("aarch64", 64, "aarch64-linux-gnu", ["-mbranch-protection=standard"],
                   ["qemu-system-aarch64", "-machine", "virt", "-cpu", "max,pauth-impdef=on"]),
}


class Qemu:
    """Its network reaches nothing. The one way in is a loopback port, forwarded to the agent."""

    def __init__(self, board, sysroot, compiler, directory, read_only, writable):
        """`directory` is for its own files. The shared ones have the same paths in the guest."""
        shares = [(sysroot, "/sysroot", False), *((path, path, False) for path in read_only),
                  (writable, writable, True)]
        (kernel,) = sysroot.glob("boot/vmlinuz-*")
        self._console, self._monitor = directory / "console", directory / "monitor"
        command = [
            "setpriv", "--pdeathsig", "KILL", *board.qemu, *CLOCK, "-m", MEMORY_MIB,
            "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
            "-monitor", f"unix:{self._monitor},server=on,wait=off",
            "-kernel", kernel, "-initrd", _make_initrd(directory, sysroot, compiler, shares),
            "-append", "quiet panic=-1 cryptomgr.notests mitigations=off",
            "-device", "virtio-net-device,netdev=net",
            "-netdev", f"user,id=net,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:0-:{GUEST_PORT}"]
        for number, (path, _, is_writable) in enumerate(shares):
            command += ["-fsdev", f"local,id=s{number},path={path},security_model=none,"
                                  f"readonly={'off' if is_writable else 'on'}",
                        "-device", f"virtio-9p-device,fsdev=s{number},mount_tag=s{number}"]
        with self._console.open("wb") as console:
            self._popen = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL,
                                           stdout=console, stderr=console, start_new_session=True)
        self.agent_pid = self._await_agent()
        self.agent_port = int(re.search(r"127\.0\.0\.1 +(\d+)", self.monitor("info usernet"))[1])

    def _await_agent(self):
        deadline = time.monotonic() + BOOT_SECONDS_MAX
        while not (ready := re.search(r"^ready (\d+)\s", self._console.read_text(), re.MULTILINE)):
            if self._popen.poll() is not None or time.monotonic() > deadline:
                self.close()
                raise RuntimeError(f"the machine did not start:\n{self._console.read_text()}")
            time.sleep(0.1)
        return int(ready[1])

    def monitor(self, line):
        """What QEMU's monitor answers to a command."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self._monitor))
            connection.sendall(f"{line}\n".encode())
            text = ""
            while text.count("(qemu) ") < 2 and (chunk := connection.recv(4096)):
                text += chunk.decode()
        return text

    def close(self):
        self._popen.kill()
        self._popen.wait()


def _make_initrd(directory, sysroot, compiler, shares):
    root = directory / "root"
    shutil.copytree(sysroot / "lib/modules", root / "lib/modules")
    (root / "bin").mkdir()
    shutil.copy(shutil.which("busybox", path=f"{sysroot}/bin:{sysroot}/usr/bin"), root / "bin")
    shutil.copy(GUEST_FILES / "init.sh", root / "init")
    (root / "shares").write_text("".join(
        f"s{number} {'cache=mmap' if is_writable else 'ro,cache=loose'} {path}\n"
        for number, (_, path, is_writable) in enumerate(shares)))
    subprocess.run([*compiler, "-O1", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64",
                    "-pthread", GUEST_FILES / "agent.c", "-o", root / "agent"], check=True)
    subprocess.run("find . | cpio --quiet -o -H newc -R 0:0 >../initrd", shell=True, cwd=root,
                   check=True)
    return directory / "initrd"
