"""The jobs that have tested a dataset or failed to write it, which no claim leads to.

How their runs went stays in the jobs lanes.
"""

from collections.abc import Iterator
from operator import attrgetter

from msgspec import Struct

from streamproc.model.dataset_facts import Attempted
from streamproc.model.datasets import Dataset
from streamproc.model.times import DAY_MS
from streamproc.stages.graph.dataset_facts import FactHandler
from streamproc.stages.graph.raw_names import name_keys_of
from streamproc.state.keys import dataset_key, text_parts
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue, expire_rows


class _Attempt(Struct, array_like=True):
    arrived_ms: int
    """No such fact has arrived later."""
    claimant: bytes
    named: Dataset
    is_test: bool = False


_ATTEMPTS = Table("attempt", _Attempt, on_rebuild="merge")
"""By name key, claimant and name."""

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
        is_test = fact.is_test or bool(stored and stored.is_test)
        if stored is None or stored.arrived_ms < self.now_ms or is_test != stored.is_test:
            self.state[_ATTEMPTS].put(key, _Attempt(time_ms, fact.claimant, fact.named, is_test))

    def expire(self, limit: int) -> bool:
        until_ms = self.now_ms - self.limits.names_ms
        time_of = attrgetter("arrived_ms")
        return expire_rows(self.state, _ATTEMPTS, _BY_ARRIVAL, time_of, until_ms, limit)


FACT_HANDLERS = (AttemptsHandler,)


def attempts_on(state: State, node: Dataset) -> Iterator[tuple[bytes, Dataset]]:
    """Each claimant, with its name for the node."""
    for key in name_keys_of(state, node):
        yield from ((each.claimant, each.named) for _, each in state[_ATTEMPTS].scan(key))


def testers_of(state: State, node: Dataset) -> Iterator[tuple[str, str]]:
    """The namespace and name of each job that has reported the result of a test of the node."""
    for key in name_keys_of(state, node):
        for _, each in state[_ATTEMPTS].scan(key):
            if each.is_test:
                namespace, name = [*text_parts(each.claimant), "", ""][1:3]
                yield namespace, name
