"""Stateful catalogs on loopback, which can be made to fail.

A subclass in a `*_server.py` beside this file that sets `sink_type` is put through the contract
tests. It states the catalog's rules from its documents, and shares no code with the sink.
"""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.support.broker import free_port


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: Any
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Reject(Exception):
    def __init__(self, status, message=""):
        self.status, self.message = status, message


def require(condition, status, message):
    if not condition:
        raise Reject(status, message)


class StandIn:
    sink_type = None
    retracts_columns = True
    has_columns = True
    owns_its_items = True
    """Other writers cannot reach our edges, and the items can be listed."""

    def __init__(self):
        self.requests = []
        self.token = "s3cret-token"
        self.outage = None
        """The status of every answer, or "hang up"."""
        self.poison = {}
        """A write with one of these texts gets that status."""
        self.retry_after = "0"
        """The header of a 429."""
        self.fault_rate = 0
        self.faults_seen = set()
        self.hold = None
        """A write with this text is applied, and never answered."""
        self.holding = threading.Event()
        self.lock = threading.RLock()
        self._closing = threading.Event()
        self._random = random.Random(1)
        self._server = ThreadingHTTPServer(("127.0.0.1", free_port()), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    # What a subclass gives.

    def answer(self, request):
        """A status and JSON. It may raise Reject."""
        raise NotImplementedError

    def edges(self):
        """Our live table edges, as pairs of what `name` gives."""
        raise NotImplementedError

    def links(self):
        """Our column links: (source, column, target, column)."""
        raise NotImplementedError

    def name(self, names):
        """From what `Catalog.name_of` gives."""
        return " ".join(names.values())

    def lose_an_item(self):
        raise NotImplementedError

    def add_a_false_input(self):
        raise NotImplementedError

    def settings(self, token):
        return {"type": self.sink_type, "url": self.url, "token": token}

    def is_signed(self, request):
        return request.headers.get("Authorization") == f"Bearer {self.token}"

    def is_write(self, request):
        return request.method != "GET"

    # The rest.

    @property
    def writes(self):
        return [request for request in self.requests if self.is_write(request)]

    def respond(self, request):
        """None hangs up."""
        with self.lock:
            self.requests.append(request)
            fault = None
            if self._random.random() < self.fault_rate:
                fault = self._random.choice([429, 500, 503, "500 after", "time-out"])
                self.faults_seen.add(fault)
            if self.outage or isinstance(fault, int):
                return None if self.outage == "hang up" else (self.outage or fault, {})
            result = self._checked(request)
            is_held = self.hold and self.is_write(request) and self.hold in request.text
        if is_held:
            self.holding.set()
        if is_held or fault == "time-out":
            self._closing.wait()
            return None
        return (500, {}) if fault else result

    def _checked(self, request):
        try:
            require(self.is_signed(request), 401, f"bad: {request.headers.get('Authorization')}")
            for text, status in self.poison.items():
                require(not (self.is_write(request) and text in request.text), status, "poison")
            return self.answer(request)
        except Reject as reject:
            return reject.status, {"message": reject.message}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        url = urlsplit(self.path)
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, text)
        if (result := self.server.stand_in.respond(request)) is None:
            self.close_connection = True
            return
        body = b"" if result[1] is None else json.dumps(result[1]).encode()
        self.send_response(result[0])
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if result[0] == 429:
            self.send_header("Retry-After", self.server.stand_in.retry_after)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = _serve

    def log_message(self, *_):
        pass


def all_stand_ins():
    modules = sorted(Path(__file__).parent.glob("*_server.py"))
    found = (
        vars(import_module(f"tests.support.catalogs.{path.stem}")).values() for path in modules
    )
    kinds = {kind for values in found for kind in values if isinstance(kind, type)}
    return sorted((k for k in kinds if issubclass(k, StandIn) and k.sink_type), key=str)
