"""`pprofd run` refuses to start a program that an incomplete installation could not profile."""

import shutil

import pytest

from harness import PREFIX, free_port, run


@pytest.fixture
def prefix(workdir):
    return shutil.copytree(PREFIX, workdir / "prefix", symlinks=True)


def assert_refused(prefix, culprit, *flags):
    result = run(prefix / "bin/pprofd", "run", "--listen", free_port(), *flags, "echo", "started",
                 check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert culprit in result.stderr and "http://" not in result.stderr


@pytest.mark.parametrize("damage", ["absent", "empty"])
@pytest.mark.parametrize("name", ["agent.so", "namespace.so", "tables.so", "web.so"])
def test_damaged_module(prefix, name, damage):
    module = prefix / "lib/pprofd" / name
    module.unlink()
    if damage == "empty":
        module.touch()
    assert_refused(prefix, name)


@pytest.mark.parametrize("flags", [[], ["--supervise"]], ids=["embedded", "supervised"])
def test_missing_library(prefix, flags):
    for path in (prefix / "lib/pprofd").iterdir():
        path.write_bytes(path.read_bytes().replace(b"libmicrohttpd.so", b"libnowherefou.so"))
    assert_refused(prefix, "libnowherefou.so", *flags)
