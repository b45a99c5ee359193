"""A stand-in for an OTLP receiver and for Pyroscope, on loopback, which can be made to fail."""

import gzip
import http.server
import re
import threading
import time
import uuid
from dataclasses import dataclass

import pytest

from . import rules
from .otlp import OtlpProfile
from .process import free_port, wait_until
from .profile import Profile
from .wire import message_classes

PATHS = {"otlp": "/v1development/profiles", "pyroscope": "/push.v1.PusherService/Push"}
PyroscopeRequest = message_classes("push", {
    "Request": "series:Series*",
    "Series": "labels:Label* samples:Sample*",
    "Label": "name:string value:string",
    "Sample": "raw_profile:bytes id:string",
})["Request"]
PYROSCOPE_NAMES = {"process_cpu": "profile", "memory": "heap"}
HANG = "hang"


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    time: float
    accepted: bool = False
    profile: Profile = None


def _read_otlp(request):
    assert request.headers["Content-Type"] == "application/x-protobuf"
    is_packed = request.headers["Content-Encoding"] == "gzip"
    profile = OtlpProfile(gzip.decompress(request.body) if is_packed else request.body)
    assert profile.ids
    profile.service = profile.resource["service.name"]
    return profile


def _read_pyroscope(request):
    """By the rules of its distributor, with its default limits, and the older rule for names."""
    assert request.headers["Content-Type"] == "application/proto"
    (series,) = PyroscopeRequest.FromString(request.body).series
    (sample,) = series.samples
    profile = Profile(sample.raw_profile)
    profile.ids = [uuid.UUID(sample.id)]
    labels = profile.resource = {label.name: label.value for label in series.labels}
    assert len(labels) == len(series.labels) and labels["__delta__"] == "false"
    for each in profile.samples:
        texts = {key: value for key, value in each.labels.items() if isinstance(value, str)}
        assert len(texts | labels) <= rules.LABELS_MAX and min(each.values.values()) >= 0
        for key, value in (texts | labels).items():
            assert re.fullmatch("[a-zA-Z_][a-zA-Z0-9_]*", key), f"label name {key!r}"
            assert 0 < len(value.encode()) <= rules.LABEL_VALUE_BYTES_MAX
    profile.service = labels["service_name"]
    profile.name = PYROSCOPE_NAMES.get(labels["__name__"], labels["__name__"])
    return profile


class Receiver:
    """`answer(request)` gives None to accept, HANG, a function that writes to the connection, or
    (status, headers, body)."""

    def __init__(self, protocol, tls=None):
        self.protocol, self.tls, self.port = protocol, tls, free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.requests, self.answer, self._server = [], lambda request: None, None
        self.start()

    def flags(self, interval=1):
        return [f"--push-{self.protocol}", self.url, "--push-interval", interval]

    def start(self):
        receiver, stopped = self, threading.Event()

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                size = int(self.headers["Content-Length"])
                request = Request(self.path, self.headers, self.rfile.read(size), time.monotonic())
                self.close_connection = (stopped.is_set() or len(request.body) < size
                                         or not receiver._reply(request, self, stopped))

            def log_message(self, *arguments):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self._server.stopped = stopped
        self._server.handle_error = lambda *arguments: None
        if self.tls:
            self._server.socket = self.tls.wrap_socket(self._server.socket, server_side=True,
                                                       do_handshake_on_connect=False)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def _reply(self, request, handler, stopped):
        """Returns whether the connection stays open."""
        answer = self.answer(request)
        request.accepted = answer is None
        self.requests.append(request)
        if answer is HANG:
            stopped.wait()
        elif callable(answer):
            answer(handler.wfile)
        else:
            status, headers, body = answer or (200, {}, b"")
            handler.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                handler.send_header(name, value)
            handler.end_headers()
            handler.wfile.write(body)
            return True
        return False

    def stop(self):
        """Connections are refused until it is started again."""
        if self._server:
            self._server.stopped.set()
            self._server.shutdown()
            self._server.server_close()
        self._server = None

    def profiles(self, name="profile", service=None):
        """Those that it has accepted, each of which must obey its protocol and come only once."""
        accepted = [request for request in self.requests if request.accepted]
        for request in accepted:
            read = _read_otlp if self.protocol == "otlp" else _read_pyroscope
            request.profile = request.profile or read(request)
        profiles = [request.profile for request in accepted]
        assert len({profile.ids[0] for profile in profiles}) == len(profiles)
        return [profile for profile in profiles
                if profile.name == name and service in (None, profile.service)]

    def total(self, *names, name="profile", service=None, **options):
        return sum(profile.total(*names, **options) for profile in self.profiles(name, service))

    def await_total(self, least, *names, timeout=60, **options):
        wait_until(lambda: self.total(*names, **options) >= least, "the pushed profiles", timeout)


@pytest.fixture
def receive():
    """Starts a Receiver."""
    receivers = []

    def start(protocol="otlp", **options):
        receivers.append(Receiver(protocol, **options))
        return receivers[-1]

    yield start
    for receiver in receivers:
        receiver.stop()
