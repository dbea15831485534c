"""A webhook on loopback, which records what is posted to it."""

import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

SECRET = "s3cr3t"


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/{SECRET}?key={SECRET}%2F"
        self.status = 200
        self.reply_headers = {}
        self.answering = Event()
        """While it is clear, requests are recorded and then hang."""
        self.answering.set()
        self.bodies = []
        self.requests = []


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook = self.server
        hook.requests.append((self.path, self.headers))
        hook.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        hook.answering.wait()
        with suppress(OSError):  # the client has given up
            self.send_response(hook.status)
            for name, value in {"Content-Type": "text/html", **hook.reply_headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(f"<p>POST {self.path}".encode())

    def log_message(self, *_):
        pass


@contextmanager
def webhook():
    with Webhook() as hook:
        Thread(target=hook.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hook
        finally:
            hook.answering.set()
            hook.shutdown()
