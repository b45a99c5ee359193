"""Code with no file behind it, or no search table, is walked and named."""

from harness.scenarios import build_scenarios


def test_module_without_a_search_table(launch):
    program = build_scenarios("unwind/main.c", "-fomit-frame-pointer", "-Wl,--no-eh-frame-hdr")
    host = launch.run(program, flags=["--hz", 1000])
    host.send("plain")
    profile = host.profile(seconds=0.5)
    assert profile.share("start_thread", "plain", "leaf") > 0.9, profile.describe()
    assert profile.whole_share() > 0.99, profile.describe()
