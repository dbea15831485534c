"""Reads a run event by way of the part of it that a rerun repeats."""

import re
from collections.abc import Sequence

from msgspec import UNSET, Raw
from msgspec.structs import astuple, replace

from streamproc.formats.format import Context
from streamproc.formats.openlineage import repeated
from streamproc.formats.openlineage.dataset_details import partitions_of
from streamproc.formats.openlineage.decoding import ABSENT
from streamproc.formats.openlineage.reader import OpenLineageReader, time_us_of
from streamproc.formats.openlineage.repeated import (
    RepeatedDataset,
    RepeatedEvent,
    decode_repeated,
    encode_repeated,
)
from streamproc.formats.openlineage.run_details import MAX_ID_LENGTH, schedule_window_of
from streamproc.formats.openlineage.sql_statement import may_name_partitions
from streamproc.formats.openlineage.write_modes import TRINO_QUERY_ID
from streamproc.formats.reruns import (
    SOME_TIME_S,
    KnownEvents,
    RerunCache,
    RerunReader,
    key_of,
    on_day_of,
)
from streamproc.model.outcomes import MAX_LABEL_LENGTH, Outcome
from streamproc.model.reports import Parsed, Partition
from streamproc.model.times import format_time
from streamproc.naming.canonical import normalization_of

_SOME_TIME = format_time(SOME_TIME_S * 1000) or ""
_MAY_CHANGE = re.compile(r"/(?:\w+=|\d{4}|part-)")
"""In a path: a partition's folder, a date or a part file."""
_CLUSTER_RUN = re.compile(r"\A(job-\d+-run-)\d+")


class OpenLineageReruns(RerunReader):
    """Parses the repeated part of an event once, and fills in each run's own parts."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._read = OpenLineageReader(context)
        self._has_dates_only_as_values = RerunCache(repeated.has_dates_only_as_values, 2**21)

    def __call__(self, value: bytes) -> Parsed:
        return self._read(value)

    def read_rerun(self, value: bytes, known: KnownEvents) -> Parsed | None:
        event = decode_repeated(value)
        time_us = time_us_of(event.event_time)
        event.event_time = _SOME_TIME
        ids, nominal_time = _take_from_run(event)
        sql = self._take_dates(event)
        for each in event.inputs or ():
            if _MAY_CHANGE.search(each.name):
                self._take_folders(each)
        counts, partitions = self._take_from_outputs(event.outputs or (), sql)

        key = key_of(event)
        parsed = known.get(key)
        if parsed is None:
            # A Trino query's job depends on its time and partitions, and its id never repeats.
            if TRINO_QUERY_ID.search(event.job.name):
                return None
            known.add(key, parsed := self._read(encode_repeated(event)))

        report = parsed.reports[0]
        outcome = report.outcome
        if outcome:
            if len(outcome.row_counts) != len(counts):  # one dataset is listed twice
                return None
            outcome = _with_own_counts(outcome, counts, ids)
        report = replace(
            report,
            run_id=ids[report.run_id],
            time_us=time_us,
            parent=report.parent and ids[report.parent][:MAX_ID_LENGTH],
            outcome=outcome,
        )
        if nominal_time is not ABSENT:
            report = replace(report, schedule_window=schedule_window_of(nominal_time))
        if partitions:
            report = replace(report, partitions=tuple(sorted(partitions)))
        if report.dataset_facts:
            report = on_day_of(report)
        if len(parsed.reports) == 1:
            return Parsed((report,), parsed.no_lineage)
        exposures = [replace(each, time_us=time_us) for each in parsed.reports[1:]]
        return Parsed((report, *exposures), parsed.no_lineage)

    def _take_dates(self, event: RepeatedEvent) -> Raw:
        """Put one date for all those that the SQL only computes with. Returns the `sql` facet."""
        facets = event.job.facets
        if not facets or facets.sql is ABSENT:
            return ABSENT
        undated, dates = repeated.DATE.subn(repeated.SOME_DATE, facets.sql)
        if dates and self._has_dates_only_as_values.get(Raw(undated)):
            facets.sql = Raw(undated)
        return facets.sql

    def _take_folders(self, listed: RepeatedDataset) -> None:
        """Name a path without its partition's folders and its part file."""
        dataset = self._context.dataset(listed.namespace, listed.name)
        if dataset.name != listed.name and self._context.dataset(*astuple(dataset)) == dataset:
            listed.namespace, listed.name = astuple(dataset)

    def _take_from_outputs(
        self, outputs: Sequence[RepeatedDataset], sql: Raw
    ) -> tuple[list[int], set[Partition] | None]:
        """Returns the row counts, each replaced by its index, and any partitions that it took."""
        counts: list[int] = []
        has_partitions = False
        for output in outputs:
            if facets := output.output_facets:
                if (statistics := facets.output_statistics) and statistics.row_count is not None:
                    counts.append(statistics.row_count)
                    statistics.row_count = len(counts) - 1
                has_partitions = has_partitions or facets.subset is not ABSENT
            if _MAY_CHANGE.search(output.name):
                self._context.dataset(output.namespace, output.name)  # refuses a long name
                if normalization_of(output.namespace, output.name).partition:
                    has_partitions = True
        if not has_partitions or may_name_partitions(sql):
            return counts, None
        partitions: set[Partition] = set()
        for output in outputs:
            namespace, name, facets = output.namespace, output.name, output.output_facets
            self._take_folders(output)
            partitions.update(partitions_of(namespace, name, facets.subset if facets else ABSENT))
            if facets:
                facets.subset = ABSENT
        return counts, partitions


def _take_from_run(event: RepeatedEvent) -> tuple[dict[str, str], Raw]:
    """Returns the ids by their stand-ins, and the `nominalTime` facet."""
    run = event.run
    ids = {repeated.RUN: run.run_id}
    run.run_id = repeated.RUN
    facets = run.facets
    if not facets:
        return ids, ABSENT
    if parent := facets.parent:
        ids[repeated.PARENT], parent.run.run_id = parent.run.run_id, repeated.PARENT
    if session := facets.hive_session:
        ids[repeated.SESSION], session.session_id = session.session_id, repeated.SESSION
    if (dbt := facets.dbt_run) is not UNSET and dbt.invocation_id:
        ids[repeated.INVOCATION], dbt.invocation_id = dbt.invocation_id, repeated.INVOCATION
    if facets.environment and (found := facets.environment.properties) and found.cluster:
        found.cluster = _CLUSTER_RUN.sub(r"\g<1>0", found.cluster)
    nominal_time, facets.nominal_time = facets.nominal_time, ABSENT
    return ids, nominal_time


def _with_own_counts(outcome: Outcome, counts: list[int], ids: dict[str, str]) -> Outcome:
    if not (counts or outcome.invocation):
        return outcome
    return replace(
        outcome,
        row_counts=tuple([(dataset, counts[at]) for dataset, at in outcome.row_counts]),
        invocation=outcome.invocation and ids[outcome.invocation][:MAX_LABEL_LENGTH],
    )
