"""stress.py SCENARIO SECONDS repeats a scenario for that long, and prints each distinct result."""

import argparse
import ast
import concurrent.futures
import difflib
import gc
import hashlib
import inspect
import io
import sys
import time
import tokenize


class Node:
    def __init__(self, number):
        self.cycle = [self, lambda: number]

    def __del__(self):
        sum(range(20))


def throw(depth):
    if depth == 0:
        raise ValueError
    return sorted([depth - 1], key=throw)


def descend(depth):
    """Deep enough that Python maps more memory for its frames, and unmaps it on the way back."""
    return descend(depth - 1) + 1 if depth else sum(range(2000))


def numbers(depth):
    yield from numbers(depth - 1) if depth else range(50)


def churn(number):
    total = sum(Node(each).cycle[1]() for each in range(500)) + descend(400) + sum(numbers(20))
    for _ in range(50):
        try:
            throw(5)
        except ValueError:
            total += 1
    scope = {}
    exec(compile("class Made: size = sum(range(20000))", f"made{number}.py", "exec"), scope)
    gc.collect()
    return total + scope["Made"].size


def collecting():
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        return sum(pool.map(churn, range(30)))


def tools():
    source = inspect.getsource(argparse)
    rewritten = ast.unparse(ast.parse(source))
    changes = difflib.unified_diff(source.splitlines(), rewritten.splitlines())
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return hashlib.sha256("".join([tokenize.untokenize(tokens), *changes]).encode()).hexdigest()


end = time.monotonic() + float(sys.argv[2])
results = {globals()[sys.argv[1]]()}
while time.monotonic() < end:
    results.add(globals()[sys.argv[1]]())
print(*sorted(results))
