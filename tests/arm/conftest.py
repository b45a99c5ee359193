"""The tests here need the emulated machine of scripts/test-arm. When this whole folder is run, it
also picks from the other files the tests that shared.txt lists."""

import fnmatch
import shlex
from pathlib import Path

import pytest

from harness import machine

HERE = Path(__file__).resolve().parent

if not machine.emulated:
    collect_ignore_glob = ["*.py"]
else:
    collect_ignore_glob = [f"test_{'arm64' if machine.name == 'armhf' else 'armhf'}*.py"]


def shared_patterns():
    """By file name."""
    patterns = {}
    for word in shlex.split((HERE / "shared.txt").read_text(), comments=True):
        if word.endswith(".py"):
            of_file = patterns[word] = []
        else:
            of_file.append(word)
    return patterns


def matches(item, pattern):
    """Brackets are as in a test's name, and only `*` and `?` are special."""
    pattern = pattern.replace("[", "[[]")
    return any(fnmatch.fnmatchcase(name, f"test_{pattern}")
               for name in (item.name, item.originalname))


@pytest.hookimpl(tryfirst=True)  # before -k and -m select
def pytest_collection_modifyitems(config, items):
    if not machine.emulated or HERE not in (Path(word).resolve() for word in config.args):
        return
    for file, patterns in shared_patterns().items():
        of_file = [item for item in items if item.path == HERE.parent / file]
        chosen = set()
        for pattern in patterns if of_file else ():
            found = {item for item in of_file if matches(item, pattern.lstrip("!"))}
            if not found:
                raise pytest.UsageError(f"shared.txt: {file} has no test like {pattern}")
            chosen = chosen - found if pattern.startswith("!") else chosen | found
        config.hook.pytest_deselected(items=[item for item in of_file if item not in chosen])
        items[:] = [item for item in items if item in chosen or item not in of_file]
