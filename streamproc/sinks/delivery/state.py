"""One sink's rows during one commit, with the counts that go with them."""

from collections.abc import Iterator
from itertools import chain, islice

from msgspec.structs import replace

from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.sinks.delivery import tables
from streamproc.sinks.delivery.tables import Progress, Refusal, Sent, Todo
from streamproc.state.keys import dataset_key, key_number, number_key, text_key
from streamproc.state.tables import State


class SinkState:
    def __init__(self, state: State, sink: str) -> None:
        self.state = state
        self.prefix = text_key(sink)
        self.progress = state[tables.PROGRESS].get(self.prefix) or Progress()

    def save(self) -> None:
        self.state[tables.PROGRESS].put(self.prefix, self.progress)

    def key(self, target: Dataset) -> bytes:
        return self.prefix + dataset_key(target)

    def queue(self, todo: Todo) -> None:
        rows, key = self.state[tables.PENDING], self.key(todo.target)
        if old := rows.get(key):
            cleared = max(old.cleared, todo.cleared)
            todo = Todo(todo.target, old.verify or todo.verify, old.retry or todo.retry, cleared)
        else:
            self.progress.pending += 1
        if todo != old:
            rows.put(key, todo)

    def pending(self, after: bytes) -> Iterator[Todo]:
        """They go round, so that targets which keep failing cannot hold back the rest."""
        rows = self.state[tables.PENDING]
        later = rows.scan(self.prefix, start=after + b"\0")
        both = chain(later, rows.scan(self.prefix))
        return (todo for _, todo in islice(both, self.progress.pending))

    def finish(self, todo: Todo) -> None:
        self.state[tables.PENDING].delete(self.key(todo.target))
        self.progress.pending -= 1

    def hold(self, todo: Todo, edges: int, now_ms: int) -> None:
        """With no edges, it is no longer held."""
        rows, key, progress = self.state[tables.HELD], self.key(todo.target), self.progress
        if not progress.held_edges:
            progress.held_since_ms = now_ms
        if old := rows.get(key):
            progress.held_edges -= old.cleared
            rows.delete(key)
        if edges:
            progress.held_edges += edges
            rows.put(key, replace(todo, cleared=edges))
        progress.braked &= progress.held_edges > 0

    def sent(self, target: Dataset) -> dict[str, Sent]:
        row = self.state[tables.SENT].get(self.key(target))
        return dict(row[1]) if row else {}

    def note_sent(self, target: Dataset, changes: dict[str, Sent | None]) -> None:
        sent, owners = self.sent(target), self.state[tables.OWNERS]
        self.progress.items -= len(sent)
        for item, now in changes.items():
            if now is not None:
                if item not in sent:
                    owners.put(self.prefix + digest_of(item), target)
                sent[item] = now
            elif sent.pop(item, None) and self.owner_of(item) == target:
                owners.delete(self.prefix + digest_of(item))
        self.progress.items += len(sent)
        if sent:
            self.state[tables.SENT].put(self.key(target), (target, sent))
        else:
            self.state[tables.SENT].delete(self.key(target))

    def owner_of(self, item: str) -> Dataset | None:
        return self.state[tables.OWNERS].get(self.prefix + digest_of(item))

    def refusal(self, target: Dataset) -> Refusal | None:
        return self.state[tables.REFUSED].get(self.key(target))

    def note_refusal(self, target: Dataset, refusal: Refusal | None) -> None:
        old = self.refusal(target)
        self.progress.refused += bool(refusal) - bool(old)
        if refusal:
            self.state[tables.REFUSED].put(self.key(target), refusal)
        elif old:
            self.state[tables.REFUSED].delete(self.key(target))

    def revisit(self, target: Dataset, time_ms: int | None) -> None:
        times, revisits = self.state[tables.REVISIT_AT], self.state[tables.REVISITS]
        if (old := times.get(self.key(target))) is not None:
            revisits.delete(self.prefix + number_key(old) + dataset_key(target))
            times.delete(self.key(target))
        if time_ms is not None:
            revisits.put(self.prefix + number_key(time_ms) + dataset_key(target), target)
            times.put(self.key(target), time_ms)

    def due_revisits(self, now_ms: int) -> Iterator[Dataset]:
        for key, target in self.state[tables.REVISITS].scan(self.prefix):
            if key_number(key[len(self.prefix) :]) > now_ms:
                return
            yield target
