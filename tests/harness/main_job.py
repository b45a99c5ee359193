"""The main job: a live, fully named profile of Debian's stripped Redis, as an ordinary user."""

import re

from . import servers
from .go import go_pprof
from .paths import PPROFD
from .process import run
from .profile import Profile


def check_main_job(launch, pprofd=PPROFD):
    # The client must need no binary, so Redis runs from a copy that is then removed.
    copy = launch.directory / "redis-server"
    copy.write_bytes(servers.program("redis-server").read_bytes())
    copy.chmod(0o755)
    server = servers.redis(launch, executable=copy, pprofd=pprofd)
    copy.unlink()
    launch.plain(*server.load_command)
    servers.assert_whole(servers.gather(server.host))

    saved = launch.directory / "cpu.pb.gz"
    run("curl", "--fail", "-o", saved, server.host.url("profile", seconds=2))
    profile = Profile(saved.read_bytes())
    assert profile.mappings[0].filename.startswith(str(copy)) and profile.mappings[0].build_id
    assert profile.total("main", "processCommand", "zsetAdd", "zslInsert") > 0, profile.describe()

    top = go_pprof("-top", f"{server.host.address}/debug/pprof/profile?seconds=2")
    assert re.search(r"% +zslInsert$", top.stdout, re.MULTILINE), top.stdout
    assert not re.search("symboliz|error|failed", top.stderr, re.IGNORECASE), top.stderr
