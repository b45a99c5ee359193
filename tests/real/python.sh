# shellcheck shell=bash
# quick: yes
cat >main.py <<'END'
import asyncio, ctypes, lzma, multiprocessing, signal, subprocess, zlib

def work(n):
    return zlib.crc32(lzma.compress(bytes(range(256)) * n, preset=0))

async def child():
    return await (await asyncio.create_subprocess_exec("false")).wait()

if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(work, range(1000, 1004)), flush=True)
    print(asyncio.run(child()), subprocess.run(["echo", "x"], capture_output=True).stdout)
    print([(number, signal.getsignal(number)) for number in signal.valid_signals()
           if signal.getsignal(number) in (None, signal.SIG_IGN)])
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []), ctypes.CDLL("libz.so.1").crc32(0, b"a", 1))
END
run /usr/bin/python3 -W ignore::DeprecationWarning main.py
