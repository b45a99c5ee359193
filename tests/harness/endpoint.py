"""An HTTP client for the profiler's routes. It checks each profile that passes through it."""

import contextlib
import http.client
import re
import socket
import urllib.parse
from dataclasses import dataclass

from .machines import machine
from .profile import Profile

NAMING_SECONDS_MAX = 60
METRIC_LINE = re.compile(r'([a-zA-Z_:][\w:]*(?:\{(?:\w+="(?:[^"\\\n]|\\.)*",?)*\})?) (\S+)')


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes
    profile: Profile = None  # set when the body is one

    @property
    def text(self):
        return self.body.decode()


class Metrics(dict):
    """Values by series, written as in /metrics: `name` or `name{label="value"}`."""

    def __init__(self, text):
        super().__init__()
        for line in text.splitlines():
            if line and not line.startswith("#"):
                match = METRIC_LINE.fullmatch(line)
                assert match and match[1] not in self, f"bad or repeated metric: {line!r}"
                self[match[1]] = float(match[2])

    def total(self, name):
        """The sum over all of a metric's labels."""
        values = [value for series, value in self.items() if series.partition("{")[0] == name]
        assert values, f"no metric {name}"
        return sum(values)


class Request:
    """A request that has been sent."""

    def __init__(self, connection, target):
        self.connection, self.target = connection, target

    def response(self):
        with contextlib.closing(self.connection):
            reply = self.connection.getresponse()
            response = Response(reply.status, reply.headers, reply.read())
        if response.body.startswith(b"\x1f\x8b") and "Content-Encoding" not in response.headers:
            _check_profile_headers(response.headers)
            full = bool(re.search("[?&]full=", self.target))
            start = re.search(r"[?&]from=(\d{10})(&|$)", self.target)
            response.profile = Profile(response.body, full, start and int(start[1]))
        return response

    def profile(self):
        response = self.response()
        assert response.status == 200 and response.profile, (
            f"{self.target} gave no profile: {response.status} {response.body[:500]}")
        return response.profile


class Endpoint:
    """A server at `HOST:PORT` or `unix:PATH`. A route not starting with / is in /debug/pprof/."""

    def __init__(self, address, on=machine):
        self.address, self.machine = address, on

    @property
    def port(self):
        return int(self.address.rpartition(":")[2])

    def url(self, route="", **query):
        return f"http://{self.address}{_target(route, query)}"

    def connect(self, timeout=60):
        """A connected socket."""
        if self.address.startswith("unix:"):
            family, peer = socket.AF_UNIX, self.address.removeprefix("unix:")
        else:
            host = self.address.rpartition(":")[0].strip("[]") or "127.0.0.1"
            family, peer = socket.AF_INET6 if ":" in host else socket.AF_INET, (host, self.port)
        return self.machine.connect(family, peer, timeout)

    def is_listening(self):
        try:
            self.connect().close()
        except (ConnectionError, FileNotFoundError):
            return False
        return True

    def is_serving(self):
        """Whether it answers. While a family changes its leader, it may only listen."""
        try:
            return bool(self.get(timeout=5).status)
        except (OSError, http.client.HTTPException):
            return False

    def request(self, route="", *, method="GET", headers=None, body=None, timeout=60, **query):
        """Sends a request without waiting for its answer. Other keywords make up the query."""
        target = _target(route, query)
        host = "localhost" if self.address.startswith("unix:") else self.address
        connection = http.client.HTTPConnection(host)
        connection.sock = self.connect(timeout)
        connection.request(method, target, body, headers or {})
        return Request(connection, target)

    def get(self, route="", **options):
        """One request and its answer, whatever the status."""
        return self.request(route, **options).response()

    def profile(self, route="profile", **options):
        """Fetches a profile, which must obey every client's rules.

        A starved server runs out of time for debug information, and reads on at the next request.
        So for a profile with no window of its own, this waits until the names are complete.
        """
        is_late = self.machine.deadline(NAMING_SECONDS_MAX)
        windowed = "seconds" in options or "seconds=" in route
        while (profile := self.request(route, **options).profile()).hurried and not windowed:
            assert not is_late(), f"naming never ends: {profile.comments}"
        return profile

    def begin(self, route="profile", **options):
        """As `request`, but returns only once the profile's window is open."""
        request = self.request(route, **options)
        # The server has one thread, so by its second answer it has read what was sent before.
        for _ in range(2):
            self.metrics(headers=options.get("headers"))
        return request

    def metrics(self, **options):
        response = self.get("/metrics", **options)
        assert response.status == 200, f"/metrics: {response.status} {response.body[:500]}"
        return Metrics(response.text)


def _target(route, query):
    path = route if route.startswith("/") else f"/debug/pprof/{route}"
    if not query:
        return path
    return path + ("&" if "?" in path else "?") + urllib.parse.urlencode(query)


def _check_profile_headers(headers):
    assert headers["Content-Type"] == "application/octet-stream", headers
    assert headers["X-Content-Type-Options"] == "nosniff", headers
    assert re.fullmatch(r'attachment; filename="[^"]+"', headers["Content-Disposition"]), headers
