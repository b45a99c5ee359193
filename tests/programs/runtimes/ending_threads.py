"""Runs one short-lived thread for each line of input."""

import ctypes
import sys
import threading


def work():
    ctypes.PyDLL(None).strfry(ctypes.create_string_buffer(b"x" * 10_000_000))


print("ready", flush=True)
for _ in sys.stdin:
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    print("ended", flush=True)
