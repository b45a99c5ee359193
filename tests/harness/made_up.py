"""The web module, under ASan, serving snapshots that the test writes itself."""

import pytest

from .process import free_port
from .sanitized import OPTIONS, _fixed_layout, make

PERIOD = 10_000_000
KINDS = ("cpu", "wall", "threads", "threadcreate", "heap", "mutex", "block")


def sample(*frames, values=(PERIOD,), pid=1, key=0, thread="main", labels=""):
    """A line of the file that tests/unit/support/made_up_service.h describes."""
    return ("sample", pid, key, *(*values, 0, 0, 0)[:4], thread, labels, *frames)


def _mask(kinds):
    return sum(1 << KINDS.index(kind) for kind in kinds)


@pytest.fixture
def serve(launch):
    """Starts a server of the given lines. Its `hold(*lines)` replaces them."""
    servers = []

    def start(*lines, token="", kinds=KINDS, off=(), address=None):
        path = launch.directory / f"snapshot{len(servers)}"

        def hold(*lines):
            text = "".join("\t".join(map(str, line)) + "\n" for line in lines)
            path.with_suffix(".new").write_bytes(text.encode(errors="surrogateescape"))
            path.with_suffix(".new").replace(path)

        hold(*lines)
        address = address or f"127.0.0.1:{free_port()}"
        server = launch.plain(*_fixed_layout(), make("sanitized/asan/made_up_server"), address,
                              path, token, _mask(kinds), _mask(off), address=address, env=OPTIONS)
        server.hold = hold
        servers.append(server)
        server.wait_for_port()
        return server

    yield start
    for server in servers:
        server.popen.stdin.close()
        assert server.wait() == 0, f"a leak, or a request left open: {server.describe()}"
