"""Small events, and a way to read bytes as a file."""

import json
import tempfile
from pathlib import Path
from unittest.mock import patch

from streamproc.config.settings import Limits
from streamproc.files import blocks, read_paths


def event(name):
    return {"eventTime": "2025-01-01T00:00:00Z", "job": {"name": name}, "inputs": [{"name": "t"}]}


def line(name):
    return json.dumps(event(name)).encode()


def pretty(value):
    return json.dumps(value, indent=2).encode()


def read(content, block_bytes=blocks.BLOCK_BYTES, **limits):
    with tempfile.TemporaryDirectory() as folder, patch.object(blocks, "BLOCK_BYTES", block_bytes):
        path = Path(folder, "input")
        path.write_bytes(content)
        return list(read_paths([str(path)], Limits(**limits)))


def placed(records):
    return [(record.offset, record.value) for record in records]
