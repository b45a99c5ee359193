# shellcheck shell=bash
# needs: python3.12
# threads: Python 3.12 warns of a fork in a process with threads
run python3.12 -c 'import os; os.fork() or os._exit(0); print(os.wait()[1])'
