"""Two ways to run AArch64 programs under the profiler: qemu-user, and a whole emulated machine."""

import os
import shlex
import shutil
from pathlib import Path

from harness import PPROFD, PREFIX, PRELOAD, build, free_port, run
from harness.paths import cache_directory

SYSROOT = Path(os.environ["PPROFD_SYSROOT"])
GCC = os.environ["PPROFD_CROSS_CC"]
SIGNED = "-mbranch-protection=standard"
CLANG_FLAGS = ("--target=aarch64-linux-gnu", "-fuse-ld=lld")
PROCESSOR = "max,pauth-impdef=on"  # signs return addresses, with a hash that is quick to emulate
HZ = 1000


class User:
    """qemu-user, whose system calls go to this machine's kernel."""

    def __init__(self, page_bytes, processor=PROCESSOR):
        self.page_bytes, self.signs = page_bytes, processor == PROCESSOR
        # Named so that its signal stub counts as the system's, as the vDSO's does.
        self._shim = build("aarch64/qemu_user.c", "-shared", "-fPIC", compiler=GCC,
                           name="linux-vdso-stand-in.so")
        self._command = ["qemu-aarch64", "-L", SYSROOT, "-cpu", processor, "-p", page_bytes]
        # QEMU refuses system calls the spare end of a large page, which the loader allocates from
        # first. Having to copy this value makes it move on to whole pages.
        self._command += ["-E", "GLIBC_TUNABLES=" + "x" * page_bytes]

    def plain(self, *command):
        return run(*self._command, "-E", f"LD_PRELOAD={self._shim}", *command, timeout=500)

    def profiled(self, launch, program, single_step=False, variables=()):
        """With `single_step` a signal can arrive at any instruction, not only after a branch."""
        # QEMU does not list a mapping whose last page is only partly in its file.
        program = shutil.copy(program, launch.directory)
        os.truncate(program, os.path.getsize(program) + self.page_bytes)
        address = f"127.0.0.1:{free_port()}"
        host = launch.plain(*self._command, *["-singlestep"] * single_step,
                            *(word for variable in variables for word in ("-E", variable)),
                            "-E", f"LD_PRELOAD={PRELOAD}:{self._shim}", program, address=address,
                            env={"PPROFD_LISTEN": address, "PPROFD_HZ": HZ})
        host.wait_for_port()
        return host


class Machine:
    """qemu-system with Debian's kernel, on a network that reaches nothing but forwarded ports."""

    signs, page_bytes = True, 4096
    GUEST, COMMAND_PORT, SERVER_PORTS = "10.0.2.15", 2000, 32
    RELAY = 'exec 3<>"/dev/tcp/127.0.0.1/$0"; cat <&3 & exec cat >&3'

    def __init__(self, launch):
        self._command_port = free_port()
        self._ports = [free_port() for _ in range(self.SERVER_PORTS)]
        forwards = {self._command_port: self.COMMAND_PORT} | {port: port for port in self._ports}
        shares = {"/sysroot": SYSROOT, PREFIX: PREFIX, cache_directory(): cache_directory()}
        (kernel,) = SYSROOT.glob("boot/vmlinuz-*")
        command = ["qemu-system-aarch64", "-machine", "virt", "-cpu", PROCESSOR, "-smp", 2,
                   "-m", 1024, "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
                   "-kernel", kernel, "-initrd", self._initrd(launch.directory, shares),
                   "-append", "quiet panic=-1 cryptomgr.notests",
                   "-device", "virtio-net-device,netdev=net", "-netdev",
                   "user,id=net,restrict=on" + "".join(
                       f",hostfwd=tcp:127.0.0.1:{ours}-:{its}" for ours, its in forwards.items())]
        for number, path in enumerate(shares.values()):
            command += ["-fsdev", f"local,id=s{number},path={path},security_model=none,readonly=on",
                        "-device", f"virtio-9p-device,fsdev=s{number},mount_tag=s{number}"]
        launch.plain(*command).wait_for_output("^ready", timeout=400)

    @staticmethod
    def _initrd(directory, shares):
        root = directory / "root"
        shutil.copytree(SYSROOT / "lib/modules", root / "lib/modules")
        (root / "bin").mkdir()
        shutil.copy(shutil.which("busybox", path=f"{SYSROOT}/bin:{SYSROOT}/usr/bin"), root / "bin")
        shutil.copy(Path(__file__).with_name("init.sh"), root / "init")
        (root / "shares").write_text("".join(f"s{n} {path}\n" for n, path in enumerate(shares)))
        run("sh", "-c", "find . | cpio -o -H newc -R 0:0 >../initrd", cwd=root)
        return directory / "initrd"

    def shell(self, launch, line, address=None):
        """A process that stands for a command line in the guest, with its input and output."""
        relay = launch.plain("bash", "-c", self.RELAY, self._command_port, address=address)
        relay.send(line)
        return relay

    def profiled(self, launch, *command, flags=(), first="", then=""):
        """The program must end by itself, or with its input. `first` and `then` go around it."""
        port = self._ports.pop(0)
        self._ports.append(port)
        words = [PPROFD, "run", "--listen", f"{self.GUEST}:{port}", "--hz", HZ, *flags, "--",
                 *command]
        host = self.shell(launch, f"{first} {shlex.join(map(str, words))}; {then}",
                          f"127.0.0.1:{port}")
        host.wait_for_output("warning: listening", timeout=60)
        return host
