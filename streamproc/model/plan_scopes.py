"""What the names in one SELECT mean: its sources, its own outputs and the queries around it."""

from collections.abc import Iterator, Sequence

from streamproc.model.plan_columns import (
    NOTHING,
    Column,
    Columns,
    Entry,
    Unlisted,
    Value,
    field_of,
    listed,
    may_hold,
)
from streamproc.model.plans import Aliases, Name, Role, Source


class Scope:
    """The names that an expression of one SELECT can see."""

    def __init__(self, columns: Columns, outer: "Scope | None") -> None:
        self.entries: list[Entry] = []
        """What `*` stands for."""
        self.outputs: list[Entry] = []
        self.aliases: list[Column] = []
        self.is_fallback = False
        """The subquery being bound looks here only for what its own tables lack."""
        self.owns_names = False
        """The name being bound is all that a subquery selects, so it is of its own tables."""
        self._sources: list[tuple[tuple[str, ...], Sequence[Entry]]] = []
        self._columns = columns
        self._outer = outer

    def add(self, source: Source, entries: Sequence[Entry]) -> Value:
        """Join a source to the earlier ones. Returns what its USING columns compare."""
        self._sources.append((tuple(part.casefold() for part in source.name), entries))
        columns = self._columns
        left, right = self.entries, list(entries)
        names = self._shared(left, right) if source.using is None else source.using
        if names is None:
            # Whose value an unqualified name has is not known.
            self.entries = [Unlisted(None)]
            return NOTHING
        compared = NOTHING
        first: list[Entry] = []
        for name in names:
            ours, theirs = columns.find(left, name), columns.find(right, name)
            one, other = (found.column.value if found else NOTHING for found in (ours, theirs))
            compared |= columns.use(one | other)
            merged = Column(name, {"right": other, "full": one | other}.get(source.side, one))
            in_place = ours and (source.side == "semi" or not source.using_first)
            if ours:
                left = columns.change(left, ours, merged if in_place else None)
            if theirs:
                right = columns.change(right, theirs, None)
            if not in_place:
                first.append(merged)
        self.entries = [*first, *left, *right]
        return compared

    def _shared(self, left: list[Entry], right: list[Entry]) -> list[str] | None:
        """The columns of a natural join, if both sides can be listed."""
        if any(isinstance(entry, Unlisted) for entry in (*left, *right)):
            # A column that a stale schema lacks would join too.
            self._columns.doubt([*left, *right])
        sides = [self._columns.expand(side) for side in (left, right)]
        if not all(isinstance(entry, Column) for side in sides for entry in side):
            return None
        ours, theirs = ([e.name for e in side if isinstance(e, Column)] for side in sides)
        folded = {name.casefold() for name in theirs}
        return [name for name in dict.fromkeys(ours) if name and name.casefold() in folded]

    def source(self, qualifier: Sequence[str]) -> Sequence[Entry] | None:
        """The columns of the nearest source of that name."""
        wanted = tuple(part.casefold() for part in qualifier)
        for scope in self._outwards():
            self._columns.spend(len(scope._sources))
            for name, entries in scope._sources:
                if name[-len(wanted) :] == wanted:
                    return entries
        return None

    def doubt(self) -> None:
        """Mark every table in sight as unresolved."""
        for scope in self._outwards():
            self._columns.doubt(scope.entries)

    def value(self, name: Name) -> Value:
        parts = name.parts
        for length in range(len(parts) - 1, 0, -1):
            if (entries := self.source(parts[:length])) is None:
                continue
            # UNNEST's one column may have the name of its source, and fields of its own.
            own = None if listed(entries, parts[length]) else listed(entries, parts[length - 1])
            if own and not any(entry.table for _, entry in may_hold(entries, parts[length])):
                return field_of(own.column.value, parts[length:])
            found = self._columns.find(entries, parts[length])
            return field_of(found.column.value, parts[length + 1 :]) if found else NOTHING
        for length in range(len(parts) - 1, 1, -1):
            # A table may be qualified more fully here than in FROM.
            if self.source(parts[length - 1 : length]) is not None:
                return self.value(Name(parts[length - 1 :], name.role))
        return field_of(self._unqualified(name), parts[1:])

    def meanings(self, term: Name) -> int | None:
        """How many columns an unqualified name may mean. None if that is not known."""
        name = term.parts[0]
        is_alias = term.aliases and (listed(self.aliases, name) or listed(self.outputs, name))
        if is_alias and term.aliases >= Aliases.EXPECTED:
            return 1
        for scope in self._outwards():
            entries = self._columns.expand(scope.entries)
            if count := sum(1 for entry in entries if listed([entry], name)):
                return count
            if may_hold(entries, name):
                return None
        return 1 if is_alias or term.may_be_variable or self.source([name]) is not None else 0

    def _outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope._outer

    def _unqualified(self, term: Name) -> Value:
        name, columns = term.parts[0], self._columns
        columns.spend(len(self.aliases) + len(self.entries))
        if term.aliases == Aliases.FIRST and (output := listed(self.outputs, name)):
            return output.column.value
        alias = listed(self.aliases, name) if term.aliases else None
        row = self.source([name]) if term.may_be_row and len(term.parts) == 1 else None
        if alias is None and row is None and not term.may_be_variable:
            return self._column(name)
        if alias and term.aliases >= Aliases.EXPECTED:
            # Dialects differ on which wins, and these clauses give only indirect links.
            return alias.column.value | (self._column(name) if self._has(name) else NOTHING)
        scopes = list(self._outwards()) if term.may_be_variable else [self]
        answers = {scope._has(name) for scope in scopes}
        if True in answers:
            return self._column(name)
        if None in answers:
            columns.doubt(entry for scope in scopes for entry in scope.entries)
            return NOTHING
        return alias.column.value if alias else columns.whole(row or (), Role.COMPUTED)

    def _has(self, name: str) -> bool | None:
        """Whether a source of this SELECT has the column. None if that is not known."""
        if listed(self.entries, name):
            return True
        candidates = [entry for _, entry in may_hold(self.entries, name)]
        if any((entry.table, name) in self._columns.used for entry in candidates):
            return True
        answers = {self._columns.has(entry, name) for entry in candidates}
        return True if True in answers else None if None in answers else False

    def _column(self, name: str) -> Value:
        """A column of the nearest SELECT that has one of that name."""
        scopes = [
            scope
            for scope in self._outwards()
            if listed(scope.entries, name) or may_hold(scope.entries, name)
        ]
        holder = scopes[0] if len(scopes) == 1 else self._holder(scopes, name)
        if holder is None:
            self.doubt()
            return NOTHING
        found = self._columns.find(holder.entries, name)
        return found.column.value if found else NOTHING

    def _use_hidden(self, further: list["Scope"], name: str) -> None:
        """If only a schema says that a table here has the column, an outer one may be meant."""
        columns = self._columns
        tables = [entry.table for _, entry in may_hold(self.entries, name)]
        if listed(self.entries, name) or any((table, name) in columns.used for table in tables):
            return
        for scope in further:
            if column := listed(scope.entries, name):
                columns.use(column.column.value)
            for _, entry in may_hold(scope.entries, name):
                if entry.table and columns.has(entry, name):
                    columns.used.add((entry.table, name))

    def _holder(self, scopes: list["Scope"], name: str) -> "Scope | None":
        """Which of several scopes, from the innermost, has the column."""
        for at, scope in enumerate(scopes):
            has = scope._has(name)
            if has:
                scope._use_hidden([s for s in scopes[at + 1 :] if not s.is_fallback], name)
                return scope
            if has is None:
                rivals = [s for s in scopes[at + 1 :] if not s.is_fallback]
                rivals = [s for s in rivals if s._has(name) is not False]
                if rivals and not scope.owns_names:
                    return None
                # The schemas that ruled out the nearer scopes may be stale.
                for other in (*scopes[:at], *(s for s in rivals if not s._has(name))):
                    self._columns.doubt(entry for _, entry in may_hold(other.entries, name))
                return None if scope.is_fallback else scope
        return None
