"""A stand-in for a Venice router, on loopback. No real one can be installed from a registry."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

DEFAULT_PARTITIONER = "com.linkedin.venice.partitioner.DefaultVenicePartitioner"


class StandInRouter:
    """`partitions` is the store's count, or a dict of counts by version.

    Venice's router answers 500 to /store_state, since its serializer refuses the read-only store
    that the handler is given. Only with `lists_versions` does this one answer as was meant.
    """

    def __init__(self, store, *, key_schema='"string"', value_schemas=None, partitions=16):
        self.store = store
        self.key_schema = key_schema
        self.value_schemas = {1: '"string"'} if value_schemas is None else value_schemas
        self.partitions = partitions
        self.partitioner = DEFAULT_PARTITIONER
        self.current_version = 1
        self.down = False
        self.lists_versions = False
        self.requests = []

    def __enter__(self):
        router = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                router.requests.append(self.path)
                reply = None if router.down else router.reply(*self.path.split("/")[1:])
                body = json.dumps(reply).encode() if reply else b"Not here, in plain text"
                status = 503 if router.down else 200 if reply else 404
                if reply and self.path.startswith("/store_state/") and not router.lists_versions:
                    status, body = 500, b"com.linkedin.venice.exceptions.VeniceException"
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def reply(self, resource, store="", number="1"):
        if store != self.store:
            return None
        if resource == "current_version":
            return {"currentVersion": self.current_version}
        if resource == "store_state":
            return {"currentVersion": self.current_version, "versions": self._versions()}
        schemas = {"key_schema": {1: self.key_schema}, "value_schema": self.value_schemas}
        text = schemas.get(resource, {}).get(int(number))
        return text and {"name": store, "error": None, "id": int(number), "schemaStr": text}

    def _versions(self):
        counts = self.partitions
        if not isinstance(counts, dict):
            counts = dict.fromkeys(range(1, 20), counts)
        config = {"partitionerClass": self.partitioner, "partitionerParams": {}}
        return [
            {"number": number, "partitionCount": count, "partitionerConfig": config}
            for number, count in counts.items()
        ]
