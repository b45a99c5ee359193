"""workload.py LIBRARY SCENARIO runs one scenario for ever. Tests find lines by their comments."""

import asyncio
import ctypes
import functools
import gc
import itertools
import os
import random
import sys
import threading
import time

library = ctypes.CDLL(sys.argv[1])
Callback = ctypes.CFUNCTYPE(ctypes.c_long)


def uneven():
    """An amount of work that cannot fall into step with the kernel's tick."""
    return random.randrange(100000, 300000)


class Shape:
    def área(self):
        rounds = uneven() // 2
        sum(range(rounds))  # light
        sum(range(3 * rounds))  # heavy
        return 0


def inner():
    return Shape().área()  # inner


def outer(callback=Callback(inner)):
    library.c_middle(callback)  # outer


def sandwich():
    while True:
        outer()


def without_gil():
    while True:
        library.c_spin(10**7)


def waiting(lock):
    lock.acquire()  # waiting


def napping():
    time.sleep(1000)  # napping


def threads():
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=waiting, args=[lock]).start()
    threading.Thread(target=napping).start()
    threading.Thread(target=without_gil).start()
    callback = Callback(inner)
    library.c_thread(callback)
    napping()


class Worker(threading.Thread):
    def run(self):
        vars(self)
        sandwich()


def named():
    threading.Thread(target=napping, name="naps\nà lot").start()
    Worker(name="ingest-worker-number-1").start()
    renamed = threading.Thread(target=without_gil)
    renamed.start()
    sys.stdin.readline()
    renamed.name = "renamed"
    napping()


def numbers():
    while True:
        yield inner()


def delegate():
    yield from numbers()


async def awaited():
    for _ in itertools.islice(delegate(), 10):
        await asyncio.sleep(0)


async def task():
    while True:
        await awaited()


def coroutines():
    asyncio.run(task())


def descend(depth):
    return descend(depth - 1) if depth else sandwich()


def deep():
    descend(520)


def too_deep():
    sys.setrecursionlimit(5000)
    descend(3000)


def call_even(function):
    function()


def call_odd(function):
    function()


def short_lived():
    """Each function's code is freed at once, and the next is likely to get its memory."""
    for number in itertools.count():
        kind, caller = [("even", call_even), ("odd", call_odd)][number % 2]
        scope = {}
        exec(f"def {kind}_{number}(): sum(range({uneven()}))", scope)
        caller(scope.popitem()[1])
        gc.collect(0)


def modules():
    """As in an import, each body runs once and is freed."""
    for number in itertools.count():
        kind, caller = [("even", call_even), ("odd", call_odd)][number % 2]
        source = "\n" * (99 + number % 2) + f"sum(range({uneven()}))"
        caller(functools.partial(exec, compile(source, f"{kind}/模块{number}.py", "exec"), {}))


def forked():
    if os.fork():
        napping()
    sandwich()


print("ready", flush=True)
globals()[sys.argv[2]]()
