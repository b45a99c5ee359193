"""Starting in a program that already has threads, or from inside the dynamic loader."""

import pytest

from harness import PREFIX, PRELOAD, build, free_port


def start(launch, way):
    program = build("late_start.c", f"-I{PREFIX}/include", f"-L{PREFIX}/lib",
                    f"-Wl,-rpath,{PREFIX}/lib", "-lpprofd")
    address = f"127.0.0.1:{free_port()}"
    host = launch.plain(program, address, way, address=address)
    ready = host.wait_for_output(r"ready (\S+)\n", timeout=60)
    profile = host.profile(**{"from": "-5m", "to": "now"})
    host.send("")
    assert host.wait() == 0, host.describe()
    assert host.stdout == f"{ready[0]}ok\n"
    return profile, float(ready[1]) * 1e9


def test_thread_that_blocked_everything_gets_no_signal_and_its_time_shows(launch):
    profile, used_ns = start(launch, "signals")
    assert profile.total("[unsampled]") == pytest.approx(used_ns, rel=0.1), profile.describe()


@pytest.mark.parametrize("way", ["restart", "main_exits"])
def test_earlier_thread_is_counted_once(launch, way):
    profile, used_ns = start(launch, way)
    assert profile.total("late_work") == pytest.approx(used_ns, rel=0.1), profile.describe()


def test_library_starts_when_it_is_loaded_by_dlopen(launch):
    address = f"127.0.0.1:{free_port()}"
    host = launch.plain("/usr/bin/python3", "-c",
                        f"import ctypes; ctypes.CDLL('{PRELOAD}'); print('loaded', flush=True);"
                        "input()", address=address, env={"PPROFD_LISTEN": address})
    host.wait_for_output("loaded")
    assert host.metrics()["pprofd_processes"] == 1
