"""How a catalog can fail. The delivery loop responds differently to each kind."""

from collections.abc import Iterator
from contextlib import contextmanager


class SinkError(Exception):
    """A failure of a catalog. Its message is stored and shown, so it must contain no secret."""


class Unavailable(SinkError):
    """The catalog is down or busy, whatever is sent. The loop waits and retries."""

    def __init__(self, message: str, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class Denied(SinkError):
    """The credentials or settings are wrong. The sink is paused until they are fixed."""


class Refused(SinkError):
    """The catalog will never accept some item of this request, which becomes a dead letter."""


class Faulted(SinkError):
    """A 500 or a timeout, which either the catalog or an item may have caused."""


class Forbidden(SinkError):
    """A 403: the sink lacks the right to write either anything, or some item of this request."""


@contextmanager
def forbidden_as_refused() -> Iterator[None]:
    """For writes of details. Credentials that may write only lineage must not pause the sink."""
    try:
        yield
    except Forbidden as error:
        raise Refused(f"{error}. Allow the edit, and then run `sinks repair`") from None
