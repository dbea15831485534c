"""What a writer has learned of how fast Kafka takes its writes."""

from collections.abc import Callable
from time import monotonic

from streamproc.config.settings import KIB

_REMEMBER_SECONDS = 300
_MIN_TRANSACTION_BYTES = 16 * KIB
_SHARE_OF_TIMEOUT = 1 / 6  # which leaves room for other writers under the same quota


class Throttle:
    """Notices a quota, and works out how much one transaction can carry under it.

    A broker enforces a quota with no error: it names a delay in its response, and ignores the
    connection for that long. Give one `Throttle` to each writer in turn, so that a transaction
    that timed out is not tried again at the same size.
    """

    def __init__(self, on_delay: Callable[[float], None] | None = None) -> None:
        """`on_delay` is told the seconds of each delay."""
        self._on_delay = on_delay
        self._delayed_at = float("-inf")
        self._timed_out_at = float("-inf")
        self._max_bytes: int | None = None

    @property
    def is_active(self) -> bool:
        """Whether a broker has lately delayed this writer."""
        return monotonic() - self._delayed_at < _REMEMBER_SECONDS

    @property
    def max_bytes(self) -> int | None:
        """The most to put in one transaction, before compression. None while Kafka keeps up."""
        if monotonic() - max(self._delayed_at, self._timed_out_at) >= _REMEMBER_SECONDS:
            self._max_bytes = None
        return self._max_bytes

    def record_delay(self, seconds: float) -> None:
        self._delayed_at = monotonic()
        if self._on_delay:
            self._on_delay(seconds)

    def record_transaction(self, stored_bytes: int, share: float) -> None:
        """Take note of a transaction that lasted this share of its timeout: 1 if it timed out."""
        if share >= 1:
            self._timed_out_at = monotonic()
        limit = self.max_bytes
        if share > _SHARE_OF_TIMEOUT:
            fits = int(stored_bytes * _SHARE_OF_TIMEOUT / share)
            self._max_bytes = max(_MIN_TRANSACTION_BYTES, min(fits, limit or fits))
        elif limit and share < _SHARE_OF_TIMEOUT / 2:
            # A quota allows bursts, so one quick transaction justifies only twice its size.
            self._max_bytes = max(limit, 2 * stored_bytes)
