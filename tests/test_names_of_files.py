"""Files that a process knows by another name than their path, or that have none."""

import os
import re

import pytest

from harness import NOBODY, PPROFD, build, run, wait_until
from harness.attach import attach
from harness.named_files import assert_runs_in, copy, library, program
from harness.process import PARANOID, needs_perf_events

pytestmark = pytest.mark.both_placements
IN_A_CHILD = ["sh", "-c", '"$0" "$@"; true']
PLUGIN_STACK = ["main", "entry", "outer", "middle", "inner"]


def memfd_command(workdir, fate):
    return [copy(build("names/memfd.c"), workdir), copy(library(), workdir), fate]


@pytest.mark.always_both(fate="keep")
@pytest.mark.parametrize("prefix,fate", [([], "keep"), ([], "close"), (IN_A_CHILD, "keep"),
                                         (IN_A_CHILD, "close")],
                         ids=["kept", "closed", "in-a-child", "closed-in-a-child"])
def test_library_in_a_memfd(launch, workdir, prefix, fate):
    """As an ordinary user, to whom /proc/PID/map_files is closed."""
    host = launch.run(*prefix, *memfd_command(workdir, fate), user=NOBODY)
    host.wait_for_output("ready")
    assert_runs_in(host, *PLUGIN_STACK)


@needs_perf_events
@pytest.mark.embedded_only("it attaches")
@pytest.mark.parametrize("user", [None, pytest.param(NOBODY, marks=pytest.mark.skipif(
    PARANOID > 2, reason="perf events are closed to ordinary users"))])
def test_attached_to_a_library_in_a_memfd(launch, workdir, user):
    target = launch.plain(*memfd_command(workdir, "keep"), user=NOBODY)
    target.wait_for_output("ready")
    assert_runs_in(attach(launch, target.pid, user=user), *PLUGIN_STACK)


def link_to_stripped_program(workdir):
    path = copy(program(), workdir / "check-rdb")
    run("strip", path)
    (workdir / "bin").mkdir()
    (workdir / "bin/server").symlink_to(path)
    return workdir / "bin/server"


def assert_frames_read(host, name, workdir):
    def unnamed():
        profile = host.profile(seconds=0.3)
        found = {match[1] for function in profile.functions()
                 if (match := re.fullmatch(r"(server|script|check-rdb)\+0x\w+", function))}
        return found and (found, profile)

    found, profile = wait_until(unnamed, "a sample")
    assert found == {name}
    assert os.path.realpath(workdir / "check-rdb") in [each.filename for each in profile.mappings]


@pytest.mark.always_both(way="absolute")
@pytest.mark.parametrize("way", ["absolute", "relative", "child", "script"])
def test_program_reads_as_it_was_started(launch, workdir, way):
    link, script = link_to_stripped_program(workdir), workdir / "script"
    script.write_text(f"#!{workdir}/check-rdb\n")
    script.chmod(0o755)
    command = {"absolute": [link], "relative": ["env", "-C", workdir, "bin/server"],
               "child": [*IN_A_CHILD, link], "script": [script]}[way]
    host = launch.run(*command)
    host.wait_for_output("ready")  # an exec would close an open request
    host.wait_for_port()
    assert_frames_read(host, "check-rdb" if way == "script" else "server", workdir)


@needs_perf_events
@pytest.mark.embedded_only("it attaches")
def test_attached_program_reads_as_it_was_started(launch, workdir):
    target = launch.plain(link_to_stripped_program(workdir))
    target.wait_for_output("ready")
    assert_frames_read(attach(launch, target.pid), "server", workdir)


@pytest.mark.embedded_only("a store implies --supervise")
def test_store_keeps_the_name_of_the_link(launch, workdir):
    host = launch.run(link_to_stripped_program(workdir), flags=["--store", workdir / "store"])
    wait_until(lambda: "server+0x" in run(PPROFD, "top", workdir / "store", check=False).stdout,
               "stored samples", timeout=60)
    assert_frames_read(host, "server", workdir)
