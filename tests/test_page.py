"""The index and the flame-graph page. The tests in a browser are in tests/browser/."""

import fcntl
import json
import os
import subprocess
import time

import pytest

from harness import PPROFD, ROOT, Profile, build, free_port, run, wait_until
from harness.daemon import Host, open_store
from harness.pprof_files import go_difference, go_profile, made_up, open_file, save

AS_BROWSER = {"Accept": "text/html"}
TOKEN = "open-sesame"


@pytest.fixture(scope="module",
                params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def in_browser(request):
    """Runs a file of tests/browser/, with the npm packages that it needs."""
    installed = ROOT / "node_modules/.package-lock.json"
    with open(ROOT / "package-lock.json") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.stat().st_mtime < os.stat(lock.name).st_mtime:
            run("npm", "--prefix", ROOT, "ci", "--no-audit", "--no-fund")

    def run_file(name, **settings):
        environment = os.environ | {"PPROFD_PAGE": json.dumps(settings),
                                    "PPROFD_BROWSER": request.param}
        subprocess.run(["node", "--test", ROOT / "tests/browser" / name], env=environment,
                       check=True)

    return run_file


def test_every_file_is_served_under_a_strict_policy(launch):
    host = launch.run("sleep", "600")
    types = {".css": "text/css", ".html": "text/html", ".js": "text/javascript",
             ".svg": "image/svg+xml"}
    files = [path for path in (ROOT / "web/ui").iterdir() if path.suffix in types]
    assert files
    for path in files:
        route = {"index.html": "", "explorer.html": "ui"}.get(path.name, f"ui/{path.name}")
        response = host.get(route, headers=AS_BROWSER)
        assert response.body == path.read_bytes(), path.name
        assert response.headers.get_content_type() == types[path.suffix]
        policy = response.headers["Content-Security-Policy"]
        assert "default-src" in policy and "unsafe" not in policy and "*" not in policy
    assert host.get("ui/Makefile.inc").status == 404
    assert 'href="profile"' in host.get("", headers=AS_BROWSER).text


@pytest.mark.parametrize("name", [
    "canned", *(pytest.param(name, marks=pytest.mark.slow)
                for name in ("incident", "timeline", "functions"))])
def test_with_made_up_profiles(in_browser, name):
    in_browser(f"{name}.test.js")


def test_while_the_program_stops_and_restarts(in_browser):
    in_browser("restart.test.js", pprofd=str(PPROFD), port=free_port(),
               program=str(build("page_host.c", "-pthread")))


def test_with_a_live_program(launch, workdir, in_browser):
    (workdir / "token").write_text(TOKEN)
    host = launch.run(build("page_host.c", "-pthread"), flags=["--token-file", workdir / "token"])
    host.send("")
    spike = [int(second) for second in host.wait_for_output(r"from (\d+) to (\d+)").groups()]
    quiet = [spike[1] + 1, spike[1] + 3]
    headers = {"Authorization": f"Bearer {TOKEN}"}

    def history_end():
        timeline = json.loads(host.get("timeline", headers=headers).text)
        return timeline["start"] + len(timeline["cpu_ns"])

    # An open request keeps the debug information at hand, so that no answer has to be hurried.
    keeper = host.begin(seconds=3600, headers=headers)
    wait_until(lambda: history_end() >= quiet[1])
    host.profile(headers=headers, **{"from": "-15m"})
    download = workdir / "download.pb.gz"
    in_browser("live.test.js", url=host.url(), token=TOKEN, spike=spike, quiet=quiet,
               download=str(download))
    keeper.connection.close()

    expected = host.profile(headers=headers, **{"from": spike[0], "to": spike[1]})
    assert Profile(download.read_bytes(), full=True).total("spike") == expected.total("spike") > 0


def test_during_a_deadlock(launch, in_browser):
    host = launch.run(build("deadlock.c"), flags=["--locks"])
    wait_until(lambda: host.get("threads", debug=2).text.count("\nwaits for") == 3)
    in_browser("threads.test.js", url=host.url())


@pytest.mark.slow
def test_over_a_store_with_a_restart(launch, workdir, in_browser):
    for first, last in [("keep 64", "die 9"), ("work 100", "quit 3")]:
        host = launch.run(build("dying.c"), flags=["--heap", "--store", workdir / "store"])
        host.order(first)
        time.sleep(2)  # for whole seconds of wall time
        host.send(last)
        host.wait()
        time.sleep(1)  # so that the runs share no second
    in_browser("store.test.js", url=open_store(launch, workdir / "store").url())


@pytest.mark.slow
def test_behind_the_daemon(launch, in_browser):
    host = Host(launch)
    host.start("shop", "sleep", "600")
    late = [PPROFD, "run", "--listen", "daemon", "--runtime-dir", host.directory, "--name", "late",
            "--", "sleep", "600"]
    in_browser("serve.test.js", origin=f"http://{host.daemon.address}",
               command=list(map(str, late)))


def test_over_a_pprof_file(launch, workdir, in_browser):
    unmapped = save(workdir / "cpu", made_up({"main;hot": 9, "main": 1}))
    other = save(workdir / "other", made_up({"main;miss": [3]}, [("misses", "count")]))
    hottest = {unmapped: "hot", other: "miss", go_profile("heap"): "main.keep"}
    difference = open_file(launch, go_difference(workdir)).url("ui")
    in_browser("file.test.js", difference=difference, files=[
        {"url": open_file(launch, path).url("ui"), "name": path.name, "hottest": function}
        for path, function in hottest.items()])


def test_saved_as_one_file(workdir, in_browser):
    name, page, download = '"><img src=x onerror=alert(1)>', workdir / "cpu.html", workdir / "cpu"
    run(PPROFD, "run", "--name", name, "--output", page, build("attached.c"), input="work 300\n")
    in_browser("saved.test.js", file=str(page), service=name, download=str(download))
    assert Profile(download.read_bytes(), full=True).share("main", "work") > 0.8
