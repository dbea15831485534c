"""What the changed tables do to one consumer, and what that does to the table that it writes."""

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.checks.sql.change import ChangeKind, Consequence, Outcome
from streamproc.checks.sql.consumers import Consumer
from streamproc.checks.sql.evaluation import Computed, Evaluation, Fault, evaluate
from streamproc.checks.sql.tables import (
    ANY_COLUMN,
    LAYOUT,
    ROWS,
    WRITES,
    Cause,
    Causes,
    Tables,
    surest,
)
from streamproc.model.datasets import Dataset, outermost
from streamproc.model.schemas import RunStatement

_NO_OLD_TEXT = "without the old text, a change to a literal or an operator cannot be ruled out"
_NO_OLD_SQL = "the SQL that made it until now is not known"
_UNRESOLVED = "its columns are not all resolved; a schema may be missing"


class Effect(Struct):
    """What becomes of one consumer. The rest is of its target, as in `Table`."""

    consequences: list[Consequence] = field(default_factory=list)
    changed: Causes = field(default_factory=dict)
    old_names: tuple[str, ...] | None = None
    """Its columns by the old text, which is surer than a stored schema."""
    redefines: bool = False
    names: tuple[str, ...] | None = None
    lost: Causes = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)


def consequence(
    outcome: Outcome,
    cause: Cause,
    reason: str,
    of: Consumer | None = None,
    column: str | None = None,
) -> Consequence:
    """A doubt about the cause makes the outcome unknown."""
    dataset = (of.target or (cause.path or of.sources or (None,))[-1]) if of else None
    return Consequence(
        "unknown" if cause.doubt else outcome,
        cause.kind,
        cause.file,
        cause.line,
        cause.doubt or reason,
        cause.path[0] if cause.path else None,
        cause.column,
        of.job if of else None,
        dataset,
        column or None,
        cause.reaching(dataset).path if dataset else cause.path,
        of.last_run_ms if of else None,
    )


class Comparison:
    """Compares one consumer before and after the change."""

    def __init__(self, consumer: Consumer, before: Tables, after: Tables) -> None:
        self._consumer = consumer
        self._before = before
        self._after = after
        self._effect = Effect()
        self._unedited: set[str] = set()
        """The columns, and `ROWS`, that an edited statement computes as it did."""
        written = [consumer.target] if consumer.target and not consumer.defines else []
        self._tables = [after[node] for node in (*consumer.sources, *written)]

    def effect(self) -> Effect:
        consumer = self._consumer
        if consumer.sql:
            self._by_sql(consumer.sql)
        else:
            self._by_links(consumer.sources[0])
        for node in consumer.sources:
            if node != consumer.target and (cause := self._after[node].change_of(ANY_COLUMN)):
                self._differs(ANY_COLUMN, cause)
        if consumer.target and not consumer.defines and not consumer.is_edited:
            target = self._after[consumer.target]
            if cause := target.change_of(WRITES):
                self._report("unknown", cause, "what it writes may no longer be accepted")
            if not consumer.sql:
                written = (target.lost.get(outermost(link.target)) for link in consumer.links)
                if cause := target.gone or surest(written):
                    self._report("will fail", cause, "what it writes to no longer exists")
                elif cause := target.lost.get(LAYOUT):
                    self._report(
                        "unknown", cause, "its SQL is not known, and may write by position"
                    )
        return self._effect

    def _report(self, outcome: Outcome, cause: Cause, reason: str, column: str = "") -> None:
        self._effect.consequences.append(
            consequence(outcome, cause, reason, self._consumer, column)
        )

    def _differs(self, key: str, cause: Cause, reason: str = "") -> None:
        consumer, changed = self._consumer, self._effect.changed
        if consumer.target:
            changed[key] = surest([changed.get(key), cause.reaching(consumer.target)]) or cause
        if (cause.file, cause.line) != consumer.place:
            reason = reason or ("its values will differ" if key else "its rows may differ")
            self._report("values will change", cause, reason, "" if key == ANY_COLUMN else key)

    def _own(self, kind: ChangeKind, column: str = "", doubt: str = "") -> Cause:
        target, (file, line) = self._consumer.target, self._consumer.place or ("", 1)
        return Cause(kind, file, line, column or None, (target,) if target else (), doubt)

    def _layout_cause(self) -> Cause | None:
        return surest(table.lost.get(LAYOUT) for table in self._tables)

    def _by_links(self, source: Dataset) -> None:
        consumer, table = self._consumer, self._after[source]
        if table.gone:
            self._report("will fail", table.gone, f"{source.name} no longer exists")
            return
        for link in consumer.links:
            key = outermost(link.source)
            column = outermost(link.target) if consumer.target else key
            if cause := table.lost.get(key):
                self._report("will fail", cause, f'{source.name} has no column "{key}"', column)
            elif (
                cause := table.change_of(key)
                or (key in table.renamed and table.lost.get(LAYOUT))
                or None
            ):
                self._differs(column, cause)
        if cause := table.change_of(ROWS):
            self._differs(ROWS, cause)
        layout, names = table.lost.get(LAYOUT), self._before[source].names or ()
        others = [c for c in table.causes() if c.kind not in ("rows changed", "model removed")]
        if not consumer.target:  # a new column or a new order does nothing to a reader
            others = [c for c in others if c.kind not in ("column added", "columns reordered")]
        used = {outermost(link.source) for link in consumer.links}
        if consumer.may_use_any and (cause := surest(others)):
            self._differs(
                ANY_COLUMN,
                replace(cause, doubt=f"it does not say which columns of {source.name} it uses"),
            )
        elif consumer.target and layout and used >= set(map(outermost, names)):
            self._report("unknown", layout, "its SQL is not known, and may select *")

    def _by_sql(self, sql: RunStatement) -> None:
        consumer, effect = self._consumer, self._effect
        if not (consumer.place or any(table.causes() for table in self._tables)):
            return
        old = consumer.old if consumer.place else sql
        new = evaluate(sql, self._after)
        was = evaluate(old, self._before) if old else None
        # What failed before, as it seems to under a stale schema, is not this change's doing.
        faults = [
            each
            for each in new.faults
            if not (was and each in was.faults and not self._cause_of(each, exact=True))
        ]
        for fault in {each.column or each.message: each for each in faults}.values():
            cause = self._cause_of(fault, exact=consumer.is_edited and fault.kind != "layout")
            if cause or consumer.place:
                cause = cause or self._own("missing column", fault.column)
                self._report("will fail", cause, fault.message)
        if effect.consequences:
            return
        for node in sorted(new.unresolved | (was.unresolved if was else set())):
            table = self._after[node]
            causes = [table.lost.get(LAYOUT)] if node == consumer.target else table.causes()
            if cause := surest(causes):
                self._differs(ANY_COLUMN, replace(cause, doubt=_UNRESOLVED))
        if was is None:
            self._first_seen(new)
            return
        plain = new if consumer.has_old_text else evaluate(sql, self._after, formulas=False)
        if consumer.is_edited:
            alone = evaluate(sql, self._before, formulas=consumer.has_old_text).values
            self._unedited = {
                k for k, v in was.values.items() if k in alone and alone[k].digest == v.digest
            }
        self._compare(was, plain)
        if consumer.defines and consumer.place and consumer.has_old_text:
            effect.old_names = was.names
        if consumer.is_edited and (new.unresolved or was.unresolved) and old != sql:
            self._differs(ANY_COLUMN, self._own("not understood", doubt=_UNRESOLVED))

    def _cause_of(self, fault: Fault, *, exact: bool) -> Cause | None:
        if fault.kind == "table" and fault.table:
            return self._after[fault.table].gone
        tables = [self._after[fault.table]] if fault.table else self._tables
        cause = surest(table.lost.get(fault.column) for table in tables)
        return cause if cause or exact else self._layout_cause()

    def _first_seen(self, new: Evaluation) -> None:
        """The statement has no earlier form."""
        consumer, effect = self._consumer, self._effect
        if consumer.target is None:
            return
        if consumer.defines:
            self._lay_out(self._before[consumer.target].names, new.names)
            effect.changed[ANY_COLUMN] = self._own("not understood", doubt=_NO_OLD_SQL)
        elif consumer.keeps_rows:
            for key in new.values.keys() - {ROWS}:
                effect.changed[key] = self._own("column computed differently", key)
        else:
            effect.changed[ROWS] = self._own("rows changed")

    def _compare(self, was: Evaluation, new: Evaluation) -> None:
        consumer, effect = self._consumer, self._effect
        by_digest = {
            value.digest: key for key, value in was.values.items() if key not in new.values
        }
        for key, value in new.values.items():
            earlier = was.values.get(key)
            kind: ChangeKind = "column computed differently" if key else "rows changed"
            if earlier is None and consumer.defines and value.digest in by_digest:
                effect.renamed[key] = by_digest[value.digest]
            elif earlier is None and (consumer.defines or not consumer.target):
                if consumer.defines and (cause := self._blame([value], "column added", key)):
                    effect.changed[key] = cause.reaching(consumer.target or cause.path[-1])
                continue
            elif earlier is None or earlier.digest != value.digest:
                if cause := self._blame([value, earlier or value], kind, key):
                    for each in (
                        new.values.keys() - {ROWS} if consumer.keeps_rows and not key else [key]
                    ):
                        self._differs(each, cause)
                continue
            if value.has_formula and not consumer.has_old_text:
                effect.changed[key] = self._own(kind, key, _NO_OLD_TEXT)
        for key in was.values.keys() - new.values.keys():
            is_passed_on = consumer.is_view and key in effect.renamed.values()
            if not is_passed_on and (
                cause := self._blame([was.values[key]], "column dropped", key)
            ):
                self._differs(key, cause, "it will no longer have the column")
            if consumer.defines:
                effect.changed.pop(key, None)
        if consumer.defines and (consumer.place or was.names != new.names):
            self._lay_out(was.names, new.names, was)

    def _blame(self, values: list[Computed], kind: ChangeKind, key: str) -> Cause | None:
        used = [(self._after[node], column) for value in values for node, column in value.uses]
        cause = surest(table.change_of(column) or table.lost.get(column) for table, column in used)
        cause = cause or self._layout_cause()
        if self._consumer.is_edited and not (cause and key in self._unedited and values):
            return self._own(kind, key)
        return cause

    def _lay_out(
        self,
        old: tuple[str, ...] | None,
        new: tuple[str, ...] | None,
        was: Evaluation | None = None,
    ) -> None:
        """Give the target the columns of its definition."""
        effect, target = self._effect, self._consumer.target
        assert target is not None
        effect.redefines, effect.names = True, new or (None if old else self._before[target].names)
        before, after = ([outermost(name) for name in names or ()] for names in (old, new))
        if before == after:
            return
        kind: ChangeKind = "column added" if set(after) - set(before) else "columns reordered"
        column = next((key for key in after if key not in before), "")
        for key in before if new else ():
            if key not in after:
                kind = "column renamed" if key in effect.renamed.values() else "column dropped"
                if cause := self._blame(
                    [was.values[key]] if was and key in was.values else [], kind, key
                ):
                    effect.lost[key] = cause.reaching(target)
        if cause := surest(effect.lost.values()) or self._blame([], kind, column):
            effect.lost[LAYOUT] = cause.reaching(target)
            if not (old and new):
                effect.changed[ANY_COLUMN] = replace(effect.lost[LAYOUT], doubt=_UNRESOLVED)
