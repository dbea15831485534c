"""Which tables a Paimon CDC sink may write: its naming rules, run backwards."""

import re
from collections.abc import Iterator
from functools import lru_cache
from random import Random

from streamproc.model.reports import TablePattern
from streamproc.naming.java_regex import JavaRegex, TimeBudget, UnusableRegex

_SEARCH_WIDTH = 40
_SEARCH_DEPTH = 24
_WORD = re.compile(r"(?<!\\)\w+")


def may_write(pattern: TablePattern, table: str) -> bool:
    """Whether some upstream table passes the sink's patterns and is given this bare name.

    A regex that cannot be run rules out nothing.
    """
    sink = _sink(pattern)
    return sink is None or sink.may_write(table)


@lru_cache(maxsize=256)
def _sink(pattern: TablePattern) -> "_Sink | None":
    try:
        return _Sink(pattern)
    except UnusableRegex:
        return None


class _Filter:
    """A sink's include and exclude patterns, for databases or for tables."""

    def __init__(self, include: str, exclude: str | None) -> None:
        self._include = JavaRegex(include)
        self._exclude = None if exclude is None else JavaRegex(exclude)

    def passes(self, name: str, budget: TimeBudget, *, case_lost: bool = False) -> bool:
        """With `case_lost`, the sink may have lower-cased the name, so any case may match."""
        any_case = not self._include.matches(name, budget)
        if any_case and not (case_lost and self._include.matches(name, budget, any_case=True)):
            return False
        return not (self._exclude and self._exclude.matches(name, budget, any_case=any_case))

    def passes_any_but(self, taken: set[str], budget: TimeBudget) -> bool:
        """Whether some name outside `taken` passes.

        It looks for an example, by growing names out of the regex's own words and letters.
        """
        words = _WORD.findall(self._include.source)
        fragments = sorted({*words, *"".join(words), *"aAz019_-."})
        names = [""]
        random = Random(0)  # seeded, so that the answer is always the same
        for _ in range(_SEARCH_DEPTH):
            longer = []
            for name in (start + fragment for start in names for fragment in fragments):
                if self._include.matches(name, budget, partial=True):
                    if name.lower() not in taken and self.passes(name, budget):
                        return True
                    longer.append(name)
            names = random.sample(longer, min(len(longer), _SEARCH_WIDTH))
        return False


class _Sink:
    """One CDC sink, with its patterns compiled.

    It names a table by a prefix, a base name and a suffix, unless a mapping renames it. The base
    name is the upstream table's, after its database and `_` unless shards are merged.
    """

    def __init__(self, pattern: TablePattern) -> None:
        self._pattern = pattern
        self._databases = _Filter(pattern.include_databases, pattern.exclude_databases)
        self._tables = _Filter(pattern.include_tables, pattern.exclude_tables)
        self._prefixes = dict(pattern.prefix_by_database)
        self._suffixes = dict(pattern.suffix_by_database)
        self._renamed = dict(pattern.renamed)
        self._merged_affixes = (
            self._affixes_of_passing_databases() if pattern.merge_shards else set()
        )
        self._too_slow = False

    def may_write(self, table: str) -> bool:
        # A query asks about many tables, and must wait for a slow regex only once.
        if self._too_slow:
            return True
        stated = self._pattern.case_sensitive
        may_fold = (False, True) if stated is None else (not stated,)
        budget = TimeBudget()
        try:
            return any(
                self._passes(base, affixes, budget, case_lost=affixes is None or folds)
                for folds in may_fold
                for base, affixes in self._base_names(table, folds)
            )
        except UnusableRegex:
            self._too_slow = True
            return True

    def _base_names(self, table: str, folds: bool) -> Iterator[tuple[str, tuple[str, str] | None]]:
        """The base names that give a table, each with its prefix and suffix, or None if renamed."""
        for base, target in self._renamed.items():
            if table == (target.lower() if folds else target):
                yield base, None
        prefixes = filter(table.startswith, {self._pattern.prefix, *self._prefixes.values()})
        suffixes = list(filter(table.endswith, {self._pattern.suffix, *self._suffixes.values()}))
        for prefix in prefixes:
            for suffix in suffixes:
                base = table[len(prefix) : len(table) - len(suffix)]
                if (
                    base
                    and base.lower() not in self._renamed
                    and (not folds or base == base.lower())
                ):
                    yield base, (prefix, suffix)

    def _passes(
        self, base: str, affixes: tuple[str, str] | None, budget: TimeBudget, *, case_lost: bool
    ) -> bool:
        """Whether an upstream table that passes the filters has this base name and affixes."""
        if self._pattern.merge_shards:
            possible = affixes in self._merged_affixes if affixes else bool(self._merged_affixes)
            return possible and self._tables.passes(base, budget, case_lost=case_lost)
        return any(
            affixes in (None, self._affixes(base[:at].lower()))
            and self._databases.passes(base[:at], budget, case_lost=case_lost)
            and self._tables.passes(base[at + 1 :], budget, case_lost=case_lost)
            for at in range(1, len(base) - 1)
            if base[at] == "_"
        )

    def _affixes(self, database: str) -> tuple[str, str]:
        return (
            self._prefixes.get(database, self._pattern.prefix),
            self._suffixes.get(database, self._pattern.suffix),
        )

    def _affixes_of_passing_databases(self) -> set[tuple[str, str]]:
        budget = TimeBudget()
        listed = {*self._prefixes, *self._suffixes}
        passing = (name for name in listed if self._databases.passes(name, budget, case_lost=True))
        affixes = set(map(self._affixes, passing))
        if self._databases.passes_any_but(listed, budget):
            affixes.add((self._pattern.prefix, self._pattern.suffix))
        return affixes
