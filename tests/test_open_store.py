"""`pprofd open STORE`."""

import contextlib
import json
import os
import shutil
import signal
import sqlite3
import time

import pytest

from harness import PPROFD, ROOT, build, run, wait_until
from harness.daemon import open_store, stored_profile, symbols
from harness.supervised import named

ARGUMENTS = ["an argument", "", "two\nlines\\", "\\n", "long" * 500, ""]


def record(launch, store, name, *flags, command=None, order="work 300"):
    run(PPROFD, "run", "--store", store, "--name", name, "--listen", "127.0.0.1:0", *flags, "--",
        *command or [build("spike.c"), *ARGUMENTS], input=f"{order}\n", cwd=launch.directory)


@pytest.fixture(scope="module")
def store(launch_shared):
    path = launch_shared.directory / "store"
    record(launch_shared, path, "shop", "--heap")
    return path


def test_one_service_needs_no_target(launch, store):
    before = (store / "profiles.db").read_bytes()
    viewer = open_store(launch, store)
    status = json.loads(viewer.get("status").body)
    assert (status["name"], status["command_line"][1:]) == ("shop", ARGUMENTS)
    assert status["past"]
    assert viewer.get("cmdline").text.split("\0") == [str(build("spike.c")), *ARGUMENTS]
    profile = stored_profile(viewer)
    assert profile.total("main", "work") > 0.15e9
    assert any("exited with status 0" in comment for comment in profile.comments)
    assert stored_profile(viewer, target="shop", **{"from": "-1h"}).total() == profile.total()
    for kind in status["profiles"]:
        stored_profile(viewer, kind["route"])
        viewer.profile(kind["route"], seconds=3600)
    on = {kind["route"] for kind in status["profiles"] if kind["on"]}
    assert "heap" in on and "mutex" not in on
    assert viewer.get("/").headers["Location"] == "debug/pprof/"
    assert "Services" not in viewer.get("ui").text and viewer.metrics()
    assert sum(json.loads(viewer.get("timeline").body)["cpu_ns"]) == profile.total()
    assert json.loads(viewer.get("timeline", **{"from": 1000, "to": 2000}).body)["cpu_ns"] == []
    refused = viewer.get("profile", **{"from": 1000, "to": 2000})
    assert refused.status == 400 and "the store goes from" in refused.text
    viewer.popen.terminate()
    assert viewer.wait() == 0 and (store / "profiles.db").read_bytes() == before


def test_service_that_is_being_written_appears(launch, store):
    copy = shutil.copytree(store, launch.directory / "store")
    viewer = open_store(launch, copy)
    launch.run(build("spike.c"), flags=["--store", copy, "--name", "<till>"]).order("work 300")

    def targets():
        listed = json.loads(viewer.get("/targets").body)
        return [entry["labels"]["service_name"] for entry in listed]
    wait_until(lambda: targets() == ["<till>", "shop"])
    wait_until(lambda: stored_profile(viewer, target="<till>", seconds=3600).total("main", "work"))
    page = viewer.get("/").text
    assert "&#60;till&#62;" in page and "is running" in page and "Ended: process" in page
    assert [viewer.get("profile", **query).status for query in ({}, {"target": "shoe"})] == \
        [400, 404]


def test_command_line_that_is_too_long_says_so(launch):
    command = [str(build("spike.c")), "kept whole", "x" * 40_000, "lost"]
    record(launch, "store", "shop", command=command, order="work 1")
    assert open_store(launch, launch.directory / "store").get("cmdline").text.split("\0") == [
        *command[:2], "[truncated]"]


def test_store_without_arguments_gives_its_command(launch):
    copy = shutil.copytree(ROOT / "tests/stores/version-1", launch.directory / "store")
    with contextlib.closing(sqlite3.connect(copy / "profiles.db")) as database, database:
        database.execute("UPDATE runs SET command = 'example --old'")
    assert open_store(launch, copy).get("cmdline").text == "example\0--old"


def functions_by_address(profile):
    """The physical ones, of machine code."""
    return {frame.address: frame.name for sample in profile.samples for frame in sample.frames
            if not frame.inlined and not frame.name.startswith("[")}


def test_symbol_names_the_addresses_of_its_profiles(launch, store):
    viewer = open_store(launch, store)
    known = functions_by_address(stored_profile(viewer))
    named = symbols(viewer, [*known, 0x7f0012345678])
    assert named.items() <= known.items() and {"main", "work"} <= set(named.values())
    assert any("libc_start" in name for name in named.values())


def test_symbol_is_silent_where_two_builds_differ(launch):
    """Enough runs follow the first for it to be in a roll-up."""
    old, new = (build("dying.c", f"-Dwork={name}", name=name) for name in ("aaaa", "bbbb"))
    record(launch, "store", "shop", command=[old], order="work 100")
    viewer = open_store(launch, launch.directory / "store")
    before = functions_by_address(stored_profile(viewer))
    assert "aaaa" in symbols(viewer, before).values()
    for milliseconds in 1, 1, 1, 1, 1, 100:
        record(launch, "store", "shop", command=[new], order=f"work {milliseconds}")
    after = functions_by_address(stored_profile(viewer, seconds=3600))
    shared = {address for address in before
              if (before[address], after.get(address)) == ("aaaa", "bbbb")}
    named = symbols(viewer, before)
    assert shared and not shared & named.keys() and "main" in named.values()


def test_token_guards_it(launch, store):
    (launch.directory / "token").write_text("secret\n")
    viewer = open_store(launch, store, "--token-file", launch.directory / "token")
    assert viewer.get("status").status == 401
    assert viewer.get("status", headers={"Authorization": "Bearer secret"}).status == 200


def test_folder_that_is_no_store_is_refused_and_left_alone(workdir):
    result = run(PPROFD, "open", "--listen", "127.0.0.1:0", workdir, check=False)
    assert result.returncode == 1 and "is not a store" in result.stderr
    assert list(workdir.iterdir()) == []


def test_memory_of_seconds_that_are_stored_together_is_not_summed(launch, workdir):
    host = launch.run(build("dying.c"), flags=["--store", workdir / "paused"])
    kept = 64 << 20
    host.order("keep 64")

    def memory():
        return json.loads(host.get("timeline").body)["memory_bytes"]

    wait_until(lambda: max(memory(), default=0) > kept)
    os.kill(named(host, "pprofd-gather"), signal.SIGSTOP)
    time.sleep(4)
    os.kill(named(host, "pprofd-gather"), signal.SIGCONT)
    wait_until(lambda: sum(point > kept for point in memory()) >= 5)
    assert max(memory()) < 1.5 * kept
