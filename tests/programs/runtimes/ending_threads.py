"""Runs one short-lived thread for each line of input."""

import sys
import threading


def work():
    for _ in range(4_000_000):
        pass


print("ready", flush=True)
for _ in sys.stdin:
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    print("ended", flush=True)
