"""A Venice topic as one batch reads it, and which of its records are live writes."""

from msgspec import Struct

from streamproc.envelopes.headers import (
    OFFSET,
    HeaderMap,
    is_stated,
)
from streamproc.envelopes.venice import messages as wire
from streamproc.envelopes.venice.topics import VeniceTopic
from streamproc.model.records import (
    DEAD_LETTER_HEADER,
    Incoming,
)
from streamproc.stages.ingest.venice.store_info import Partitioning
from streamproc.stages.ingest.venice.versions import (
    Version,
)


class OpenTopic(Struct):
    """What a batch looks up once for each topic in it."""

    version: Version
    name: VeniceTopic | None
    partitioning: Partitioning | None
    may_lack_end: bool
    """It is no version topic, so its push may never get an EndOfPush."""


def is_live(
    message: wire.VeniceMessage, record: Incoming, headers: HeaderMap, topic: OpenTopic
) -> bool:
    """Say whether a record is a write from the RT topic, which the watermarks may drop.

    A header always shows that. In a version topic's push, a footer has the offset of another
    region's topic, so before EndOfPush it counts only in a view.
    """
    version = topic.version
    if not version.in_batch(record.offset):
        return not version.is_copied(record.offset) or is_stated(headers, OFFSET)
    if is_stated(headers, OFFSET):
        return True
    may_be_live = topic.may_lack_end and version.end_of_push is None and not version.skips_batch
    return may_be_live and message.footer is not None


def lacks_end(record: Incoming, topic: OpenTopic) -> bool:
    """Say whether a record is read from a view that has had no EndOfPush. A dead letter is not."""
    is_open = topic.may_lack_end and topic.version.end_of_push is None
    return is_open and DEAD_LETTER_HEADER not in dict(record.headers)
