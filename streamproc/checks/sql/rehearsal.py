"""Follows changed tables to their consumers, and on from those, until nothing more differs."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from streamproc.checks.recent_view import RecentView
from streamproc.checks.sql.change import Consequence
from streamproc.checks.sql.consumers import Consumer, StoredConsumers
from streamproc.checks.sql.effects import Comparison
from streamproc.checks.sql.tables import Tables
from streamproc.model.datasets import Dataset

_MAX_BREAKS = 100
"""A statement that breaks this many consumers is followed no further. More would tell nothing."""


class Rehearsal:
    """The tables and consumers part way through a change. Only what the change reaches is read."""

    def __init__(
        self,
        graph: RecentView,
        since_ms: int | None,
        limit: int,
        is_replaced: Callable[[Consumer], bool],
    ) -> None:
        self.graph = graph
        self.before = Tables(graph)
        self.after = Tables(graph, self.before)
        self.stored = StoredConsumers(graph, since_ms)
        self.found: dict[Consumer, list[Consequence]] = {}
        self.comparisons_left = limit
        self.is_truncated = False
        self.has_many_breaks = False
        self._is_replaced = is_replaced
        self._added: dict[Dataset, list[Consumer]] = defaultdict(list)
        self._ended: set[Consumer] = set()
        self._redefined: set[Consumer] = set()
        self._waiting: dict[Consumer, None] = {}  # an ordered set

    def users(self, node: Dataset) -> Iterator[Consumer]:
        """Those that read or write it, and will run again."""
        stored = (each for each in self.stored.users(node) if not self._is_replaced(each))
        return (each for each in (*stored, *self._added[node]) if each not in self._ended)

    def add(self, consumer: Consumer) -> None:
        for node in filter(None, {*consumer.sources, consumer.target}):
            self._added[node].append(consumer)
        self._waiting[consumer] = None

    def finish(self, consumer: Consumer) -> None:
        """It has run, so later statements do nothing to it."""
        self.settle()
        self._ended.add(consumer)

    def remove(self, consumer: Consumer) -> None:
        """It will not run again."""
        self._ended.add(consumer)
        self.found.pop(consumer, None)
        if consumer.target:
            self.after[consumer.target].changed.pop(consumer, None)

    def touch(self, node: Dataset) -> None:
        """Note that a table differs."""
        self._waiting.update(dict.fromkeys(self.users(node)))

    def settle(self) -> None:
        broken: set[Consumer] = set()
        while self._waiting and self.comparisons_left:
            consumer = next(iter(self._waiting))
            del self._waiting[consumer]
            if len(broken) >= _MAX_BREAKS and not consumer.place:
                self.has_many_breaks = True
            elif consumer not in self._ended:
                self.comparisons_left -= 1
                self._compare(consumer)
                if any(each.outcome != "unknown" for each in self.found[consumer]):
                    broken.add(consumer)
        self.is_truncated |= bool(self._waiting)

    def _compare(self, consumer: Consumer) -> None:
        effect = Comparison(consumer, self.before, self.after).effect()
        self.found[consumer] = effect.consequences
        if consumer.target is None:
            return
        old = self.after[consumer.target]
        changed = {**old.changed, consumer: effect.changed}
        new = replace(old, changed={by: causes for by, causes in changed.items() if causes})
        if effect.redefines:
            new.names, new.lost, new.renamed = effect.names, effect.lost, effect.renamed
            self._redefined.add(consumer)
        elif consumer in self._redefined:  # a later statement has undone what an earlier one did
            new.names, new.lost, new.renamed = self.before[consumer.target].names, {}, {}
        stored = self.before[consumer.target]
        was_stale = effect.old_names not in (None, stored.names)
        stored.names = effect.old_names or stored.names
        if new != old or was_stale:
            self.after.by_node[consumer.target] = new
            self.touch(consumer.target)
            if consumer.target not in consumer.sources:
                self._waiting.pop(consumer, None)
