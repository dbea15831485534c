"""A file's time of last change, which shows that an event in it was stamped ahead."""

import os
import stat
from functools import cache

from msgspec.structs import replace

from streamproc.model.messages import Admitted, JobsMessage
from streamproc.model.records import FILE_PARTITION


def with_file_times(messages: list[JobsMessage]) -> list[JobsMessage]:
    """Give its file's time to each event that claims to be later.

    Call it after the events were read, since a log may still be growing.
    """
    written_ms = cache(_written_ms)
    for index, message in enumerate(messages):
        # A record that was stamped as it was read, as a .sql file's is, has its arrival already.
        if not isinstance(message, Admitted) or message.sent_ms is not None:
            continue
        if message.origin.partition == FILE_PARTITION:
            time_ms = written_ms(message.origin.topic)
            if time_ms is not None and (message.report.time_us or 0) > time_ms * 1000:
                messages[index] = replace(message, sent_ms=time_ms)
    return messages


def _written_ms(path: str) -> int | None:
    """None for a stream, a member of an archive, or a file that has since been moved."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns // 1_000_000 if stat.S_ISREG(status.st_mode) else None
