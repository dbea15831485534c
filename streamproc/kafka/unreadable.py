"""Records that break Kafka's own protocol, which no stage could forward or store as they are."""

from collections.abc import Sequence

from streamproc.model.messages import JobsMessage
from streamproc.model.records import DEAD_LETTER, DeadLetter, EscapedName, Incoming, Record
from streamproc.stages.ingest import OUTCOME_COUNTS, Ingest
from streamproc.stages.outcome_log import rejection
from streamproc.stages.stage import Output
from streamproc.state.tables import State

_MESSAGE = "a header's name is not UTF-8; here its bad bytes are escaped, as in \\xff"


def process_readable(
    stage: Ingest, batch: Sequence[Incoming], state: State, now_ms: int
) -> Output[JobsMessage]:
    """`stage.process`, except that a record with a broken header name is a dead letter."""
    suspects = batch if EscapedName.seen else ()
    broken = {r.offset: r for r in suspects for name, _ in r.headers if type(name) is EscapedName}
    if not broken:
        return stage.process(batch, state, now_ms)
    output = stage.process([r for r in batch if r.offset not in broken], state, now_ms)
    for r in broken.values():
        headers = tuple((str(name), value) for name, value in r.headers)
        record = Record(r.topic, r.partition, r.offset, r.timestamp, r.key, r.value, headers)
        output.dead_letters.append(DeadLetter(record, "invalid header", _MESSAGE, stage.source.id))
    fates = dict.fromkeys(range(len(broken)), (DEAD_LETTER, rejection("invalid header", _MESSAGE)))
    stage.outcome_log(state, now_ms).add(list(broken.values()), fates)
    output.outcomes[DEAD_LETTER] += len(broken)
    counts, key = state[OUTCOME_COUNTS], DEAD_LETTER.encode()
    counts.put(key, (counts.get(key) or 0) + len(broken))
    return output
