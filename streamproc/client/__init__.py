"""Asking from Python and from an assistant. Both are generated from the declared endpoints.

Start at `questions`, which lists them, and then read `connection`. `mcp` serves them as tools.
"""

from streamproc.client.connection import Client, connect
from streamproc.client.errors import (
    Ambiguous,
    BadQuestion,
    ClientError,
    NotFound,
    Refused,
    Unavailable,
)

__all__ = [
    "Ambiguous",
    "BadQuestion",
    "Client",
    "ClientError",
    "NotFound",
    "Refused",
    "Unavailable",
    "connect",
]
