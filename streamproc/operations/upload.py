"""Posting the events of files to a server's intake, in batches that it can take."""

import gzip
import time
from collections.abc import Callable

from msgspec import DecodeError, Raw, Struct, json

from streamproc.config.settings import MIB
from streamproc.model.records import FILE_PARTITION, Origin, Record
from streamproc.operations.remote import Server, ServerError

_MAX_BATCH_EVENTS = 200  # few enough to be parsed within the intake's deadline
_PATIENCE_SECONDS = 300
_MAX_PAUSE_SECONDS = 30
_TRANSIENT_STATUSES = (408, 429, 502, 503, 504)
_DUMPED = "a dumped record needs its topic: send it to Kafka, without --url, or give it to `run`"


class _FailedEvent(Struct):
    index: int
    reason: str


class _BatchResponse(Struct):
    failed_events: list[_FailedEvent]


class _EventResponse(Struct):
    status: str = ""
    error: str = ""


class Uploader:
    """Sends one batch at a time, in order. A batch may be sent twice, which changes nothing."""

    def __init__(
        self,
        server: Server,
        on_refused: Callable[[str], None],
        on_wait: Callable[[str], None],
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._server = server
        self._on_refused = on_refused
        self._on_wait = on_wait
        self._sleep = sleep
        self._queued: list[Record] = []
        self._queued_bytes = 0
        self._max_bytes = MIB
        self._has_answered = False
        self.sent = 0
        """The records that the server has stored whole."""

    def send(self, record: Record) -> None:
        """Queue a record. Call `flush` after the last. Both may raise `ServerError`."""
        if record.partition != FILE_PARTITION:
            self._refuse(record, _DUMPED)
            return
        size = len(record.value or b"") + 1
        alone = not _fits_on_a_line(record.value or b"")
        is_full = len(self._queued) == _MAX_BATCH_EVENTS
        if alone or is_full or self._queued_bytes + size > self._max_bytes:
            self.flush()
        self._queued.append(record)
        self._queued_bytes += size
        if alone:
            self.flush()

    def flush(self) -> None:
        pending = [self._queued] if self._queued else []
        self._queued, self._queued_bytes = [], 0
        waited, pause = 0.0, 0.5
        while pending:
            batch = pending.pop()
            try:
                failed = self._post(batch)
            except ServerError as error:
                if error.status == 413:
                    self._too_large(batch, error)
                    pending += _halves(batch) if len(batch) > 1 else []
                    continue
                is_restarting = error.status is None and self._has_answered
                is_transient = is_restarting or error.status in _TRANSIENT_STATUSES
                if not is_transient or waited >= _PATIENCE_SECONDS:
                    raise
                asked = int(error.retry_after[:6]) if error.retry_after.isdecimal() else 0
                seconds = min(max(pause, asked), _PATIENCE_SECONDS)
                self._on_wait(f"Trying again in {seconds:g} s: {error}")
                self._sleep(seconds)
                waited, pause = waited + seconds, min(pause * 2, _MAX_PAUSE_SECONDS)
                # A batch that took the server too long would do so again.
                pending += _halves(batch) if error.status in (503, 504) else [batch]
            else:
                self._has_answered, waited, pause = True, 0, 0.5
                self.sent += len(batch) - len(failed)
                for each in failed:
                    self._refuse(batch[each.index], each.reason)

    def _too_large(self, batch: list[Record], error: ServerError) -> None:
        if len(batch) == 1:
            self._refuse(batch[0], f"too large: {error}")
        else:
            self._max_bytes = min(self._max_bytes, sum(len(r.value or b"") for r in batch) // 2)

    def _post(self, batch: list[Record]) -> list[_FailedEvent]:
        values = [record.value or b"" for record in batch]
        try:
            if len(values) == 1:
                return self._post_alone(values[0])
            lines = b"\n".join(value.replace(b"\n", b" ") for value in values)
            reply = self._request("/api/v1/lineage/batch", lines, "application/x-ndjson")
            return json.decode(reply, type=_BatchResponse).failed_events
        except (DecodeError, UnicodeDecodeError):
            raise ServerError(f"{self._server.shown} does not answer as streamproc", 200) from None

    def _post_alone(self, value: bytes) -> list[_FailedEvent]:
        try:
            reply = self._request("/api/v1/lineage", value, "application/json")
        except ServerError as error:
            if error.status != 400 or not error.body.startswith(b'{"error":'):
                raise
            reply = error.body
        response = json.decode(reply, type=_EventResponse)
        if response.status != "success" and not response.error:
            raise DecodeError
        return [_FailedEvent(0, response.error)] if response.error else []

    def _request(self, path: str, body: bytes, content_type: str) -> bytes:
        headers = {"Content-Type": content_type, "Content-Encoding": "gzip"}
        return self._server.request(path, gzip.compress(body, compresslevel=1), headers)

    def _refuse(self, record: Record, reason: str) -> None:
        self._on_refused(f"{Origin.of(record)}: {reason}")


def _fits_on_a_line(value: bytes) -> bool:
    """In strict JSON a line break is mere spacing. Some engines leave one inside a string."""
    if b"\n" not in value:
        return bool(value.strip())
    try:
        json.decode(value, type=Raw)
    except (DecodeError, RecursionError, UnicodeDecodeError):
        return False
    return True


def _halves(batch: list[Record]) -> list[list[Record]]:
    """The second half first, for a stack."""
    middle = len(batch) // 2
    return [half for half in (batch[middle:], batch[:middle]) if half]
