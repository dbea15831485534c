"""How a catalog can fail. Each kind has another remedy. No message holds a secret."""


class SinkError(Exception):
    pass


class Unavailable(SinkError):
    """It is down or busy, whatever is sent. Wait."""

    def __init__(self, message: str, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class Denied(SinkError):
    """Our credentials or settings are wrong. The sink pauses until someone mends them."""


class Refused(SinkError):
    """It will never take some item of this request."""


class Faulted(SinkError):
    """A 500 or a time-out: either the catalog or an item is at fault."""


class Forbidden(SinkError):
    """A 403: either we may write nothing, or not some item of this request."""
