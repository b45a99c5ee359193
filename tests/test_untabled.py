"""Code that every program has, and that comes with no unwind table."""

import pytest

from harness import build, wait_until

pytestmark = pytest.mark.both_placements


def test_stack_through_a_librarys_init_is_whole(launch):
    library = build("unwind/library.c", "-shared", "-fPIC", "-DVARIANT=a")
    host = launch.run(build("in_init.c", "-rdynamic"), library)
    wait_until(lambda: host.profile(seconds=0.3).select("__gmon_start__"))
    profile = host.profile(seconds=0.5)
    assert profile.share("main", "__gmon_start__") > 0.9, profile.describe()
