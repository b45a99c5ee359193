"""Makes known amounts of Python's objects on command, and answers as commands.h does."""

import os
import sys

COUNT = 5000
kept = [None] * COUNT


def keep_small():
    for i in range(COUNT):
        kept[i] = b"x" * (100 + i % 2)
    return sum(map(sys.getsizeof, kept))


def keep_large():
    for i in range(100):
        kept[i] = b"x" * (10_000 + i % 2)
    return sum(map(sys.getsizeof, kept[:100]))


def keep_grown():
    """Each buffer is moved from the small blocks to the large ones."""
    for i in range(100):
        kept[i] = bytearray(10)
        kept[i] += bytes(10_000)
    return sum(map(sys.getsizeof, kept[:100]))


def release():
    for i in range(COUNT):
        kept[i] = None
    return 0


def start_tracemalloc():
    import tracemalloc
    tracemalloc.start()
    return 0


def stop_tracemalloc():
    import tracemalloc
    traced = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return traced


def use_subinterpreter():
    import importlib
    name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    interpreters = importlib.import_module(name)
    other = interpreters.create()
    interpreters.run_string(other, "kept = [b'x' * (100 + i % 2) for i in range(5000)]")
    interpreters.destroy(other)
    return 0


if __name__ == "__main__":
    for line in sys.stdin:
        print("done", os.getpid(), globals()[line.strip()](), flush=True)
