"""The dead letters of the embedded runtime, in its state directory."""

from collections.abc import Sequence

from more_itertools import constrained_batches

from streamproc.config.settings import MIB
from streamproc.embedded.runtime import Runtime
from streamproc.model.lanes import DEAD_LETTER_LANE
from streamproc.model.records import Origin
from streamproc.operations.dead_letters.store import NoSuchDeadLetter, Processed, PurgeResult
from streamproc.queries.ingest.dead_letters import (
    DeadLetterSummary,
    RawDeadLetter,
    find_dead_letter,
    stored_dead_letters,
)
from streamproc.runtime.dead_letters import DEAD_LETTERS, remove_dead_letter
from streamproc.state.rocks import Database
from streamproc.state.tables import State

_MAX_BATCH_BYTES = 4 * MIB
_MAX_BATCH_RECORDS = 1_000


class DirectoryStore:
    """A `WritableDeadLetterStore` over an open state directory.

    Its methods block, so it suits a command and not a server. `replay` needs `runtime`, which
    must run on the same database.
    """

    def __init__(self, database: Database, runtime: Runtime | None = None) -> None:
        self.unavailable: dict[str, str] = {}
        self._database = database
        self._runtime = runtime
        self._keys: dict[str, bytes] = {}
        """The row key of each dead letter that `summaries` returned, by id."""

    async def summaries(self) -> list[DeadLetterSummary]:
        summaries = []
        for key, raw in stored_dead_letters(self._database.lane(DEAD_LETTER_LANE)):
            self._keys[raw.summary.id] = key
            summaries.append(raw.summary)
        return summaries

    async def get(self, dead_letter_id: str) -> RawDeadLetter:
        raw = find_dead_letter(self._database.lane(DEAD_LETTER_LANE), dead_letter_id)
        if raw is None:
            raise NoSuchDeadLetter.with_id(dead_letter_id)
        return raw

    async def purge(self, selected: Sequence[DeadLetterSummary]) -> PurgeResult:
        state = self._state()
        for summary in selected:
            remove_dead_letter(state, self._keys[summary.id])
        self._database.write({DEAD_LETTER_LANE: state.changes()}, sync=True)
        return PurgeResult()

    async def replay(self, selected: Sequence[DeadLetterSummary]) -> Processed:
        assert self._runtime, "this store was opened without a runtime"
        batches = constrained_batches(
            selected,
            max_size=_MAX_BATCH_BYTES,
            max_count=_MAX_BATCH_RECORDS,
            get_len=lambda summary: summary.size,
            strict=False,
        )
        for batch in batches:
            # The commit of an earlier batch may have expired some of these.
            rows = self._state()[DEAD_LETTERS]
            dead_letters = (rows.get(self._keys[summary.id]) for summary in batch)
            self._runtime.replay([each for each in dead_letters if each is not None])
        return Processed(self._runtime.totals)

    async def superseded(self, selected: Sequence[DeadLetterSummary]) -> dict[Origin, Origin]:
        return {}

    def _state(self) -> State:
        return State(self._database.lane(DEAD_LETTER_LANE))
