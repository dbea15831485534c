"""The schemas that events state, and those of the tables that their statements define."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from streamproc.model.dataset_facts import SchemaSeen
from streamproc.model.datasets import Job
from streamproc.model.reports import Report
from streamproc.model.schemas import Column
from streamproc.stages.jobs.inference import RunNames
from streamproc.stages.jobs.ranking import plausible_time_us
from streamproc.stages.jobs.recent import Recent
from streamproc.stages.sql_claims import bind_statement, weight_of

_CACHED_COLUMNS = 100_000


class SchemaCollector:
    """Passes on the time of every schema, even a rerun's: a different one may arrive late."""

    def __init__(self) -> None:
        self._defined: Recent[tuple[str, str, bytes], list[SchemaSeen]] = Recent(_CACHED_COLUMNS)

    def schemas_in(self, groups: Iterable[Sequence[Report]]) -> list[SchemaSeen]:
        """Each group is as `Repeats.reports`."""
        times: dict[SchemaSeen, set[int]] = defaultdict(set)
        for reports in groups:
            first = reports[0]
            if (first.schemas or first.facts.statements) and first.phase != "failed":
                times_us = [plausible_time_us(report) or 0 for report in reports]
                for fact in (*_stated(first), *self._definitions(first)):
                    times[fact].update(times_us)
        return [replace(fact, times_us=tuple(sorted(own))) for fact, own in times.items()]

    def _definitions(self, report: Report) -> list[SchemaSeen]:
        if report.phase == "running" and not report.streaming:
            return []
        key = (report.job_namespace, report.job_name, report.facts.digest)
        defined = self._defined.get(key)
        if defined is None:
            defined = list(_defined(report))
            self._defined.put(key, defined, _weight(defined))
        return defined


def _weight(defined: list[SchemaSeen]) -> int:
    return 5 + sum(5 + len(each.columns) + weight_of(each.statement) for each in defined)


def _names(report: Report) -> RunNames:
    return RunNames(Job(report.job_namespace, report.job_name, report.facts.engine), report.facts)


def _stated(report: Report) -> Iterator[SchemaSeen]:
    if not report.schemas:
        return
    names = _names(report)
    for step, schema in enumerate(report.schemas):
        ref = names.ref(schema.dataset)
        if schema.changes:
            yield SchemaSeen(ref, "altered", changes=schema.changes, step=step)
        elif schema.columns:
            yield SchemaSeen(ref, "stale" if schema.maybe_stale else "stated", schema.columns)


def _defined(report: Report) -> Iterator[SchemaSeen]:
    names = _names(report)
    last = {s.target: s for s in report.facts.statements if s.target and s.effect == "defines"}
    for target, statement in last.items():
        each = names.statement(statement)
        columns = bind_statement(each).columns
        if columns is None:
            yield SchemaSeen(names.ref(target), "defined", statement=each)
        else:
            yield SchemaSeen(names.ref(target), "defined", tuple(map(Column, columns)))
