"""The jobs that have tested a dataset or failed to write it, which no claim leads to.

How their runs went stays in the jobs lanes.
"""

from collections.abc import Iterator
from operator import itemgetter

from streamproc.model.dataset_facts import Attempted
from streamproc.model.datasets import Dataset
from streamproc.model.times import DAY_MS
from streamproc.stages.graph.dataset_facts import FactHandler
from streamproc.stages.graph.raw_names import name_keys_of
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue, expire_rows

_ATTEMPTS = Table("attempt", tuple[int, bytes, Dataset], on_rebuild="merge")
"""By name key, claimant and name: a time after the last such fact arrived, and the last two."""

_BY_ARRIVAL = TimerQueue("attempt-by-arrival", bytes, on_rebuild="merge")


class AttemptsHandler(FactHandler[Attempted]):
    """Keeps each job for as long as a name is kept."""

    fact_type = Attempted

    def store(self, fact: Attempted) -> None:
        time_ms = self.now_ms + DAY_MS
        name_key, _ = self.names.add(fact.dataset)
        key = name_key + fact.claimant + dataset_key(fact.named)
        stored = self.state[_ATTEMPTS].get(key)
        if stored is None:
            _BY_ARRIVAL.add(self.state, time_ms, key, key)
        if stored is None or stored[0] < self.now_ms:
            self.state[_ATTEMPTS].put(key, (time_ms, fact.claimant, fact.named))

    def expire(self, limit: int) -> bool:
        until_ms = self.now_ms - self.limits.names_ms
        return expire_rows(self.state, _ATTEMPTS, _BY_ARRIVAL, itemgetter(0), until_ms, limit)


FACT_HANDLERS = (AttemptsHandler,)


def attempts_on(state: State, node: Dataset) -> Iterator[tuple[bytes, Dataset]]:
    """Each claimant, with its name for the node."""
    for key in name_keys_of(state, node):
        yield from ((claimant, named) for _, (_, claimant, named) in state[_ATTEMPTS].scan(key))
