"""`pprofd open STORE`."""

import json
import shutil

import pytest

from harness import PPROFD, build, run, wait_until
from harness.daemon import open_store, stored_profile


def record(launch, store, name, *flags):
    run(PPROFD, "run", "--store", store, "--name", name, "--listen", "127.0.0.1:0", *flags, "--",
        build("spike.c"), "an", "argument", input="work 300\n", cwd=launch.directory)


@pytest.fixture(scope="module")
def store(launch_shared):
    path = launch_shared.directory / "store"
    record(launch_shared, path, "shop", "--heap")
    return path


def test_one_service_needs_no_target(launch, store):
    before = (store / "profiles.db").read_bytes()
    viewer = open_store(launch, store)
    status = json.loads(viewer.get("status").body)
    assert (status["name"], status["command_line"][1:]) == ("shop", ["an", "argument"])
    assert status["past"]
    assert viewer.get("cmdline").body.endswith(b"\0an\0argument")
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


def test_token_guards_it(launch, store):
    (launch.directory / "token").write_text("secret\n")
    viewer = open_store(launch, store, "--token-file", launch.directory / "token")
    assert viewer.get("status").status == 401
    assert viewer.get("status", headers={"Authorization": "Bearer secret"}).status == 200


def test_folder_that_is_no_store_is_refused_and_left_alone(workdir):
    result = run(PPROFD, "open", "--listen", "127.0.0.1:0", workdir, check=False)
    assert result.returncode == 1 and "is not a store" in result.stderr
    assert list(workdir.iterdir()) == []
