"""Completes the report of an event that has SQL or comes from dbt. No other event comes here."""

from msgspec import Raw, Struct
from msgspec.structs import replace

from streamproc.formats.building import keyword
from streamproc.formats.dbt_tests import several_tables_uses
from streamproc.formats.format import Context
from streamproc.formats.openlineage.dataset_details import whole_schemas
from streamproc.formats.openlineage.dbt import DbtEvent
from streamproc.formats.openlineage.decoding import ABSENT, Shape, lenient
from streamproc.formats.openlineage.events import EventJob, EventRun, LineageEvent
from streamproc.formats.openlineage.queries import dbt_query_facts, hook_query_facts
from streamproc.formats.openlineage.sql_facet import Completed, SqlFacet, SqlFacetReader, sql_of
from streamproc.formats.openlineage.unlisted_tables import with_unlisted_tables
from streamproc.formats.openlineage.write_modes import with_lasting_job
from streamproc.formats.reruns import RerunCache
from streamproc.formats.sql.dbt_snapshots import snapshot_query
from streamproc.model.reports import Facts, Report
from streamproc.naming.jobs import dbt_job_name, hook_job_name, job_identity


class _Parent(Shape):
    job: EventJob
    run: EventRun


_decode_parent = lenient(_Parent)


class _Fields(Struct, array_like=True):
    """All that the completed facts depend on. It is the key of the rerun cache."""

    facts: Facts
    sql: SqlFacet
    role: str = ""
    """Empty, "running", "hook", or for one of a dbt node's queries, the kind of the node."""


class Completion:
    """Turns the report that the specification gives into those that its producer means."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sql = SqlFacetReader(context)
        self._completed = RerunCache(self._complete)

    def reports(
        self, report: Report, event: LineageEvent, value: bytes, job_type: str, facet: Raw
    ) -> tuple[Report, ...]:
        sql, job_type, dbt = sql_of(facet), keyword(job_type), None
        if sql and (query := self._query_report(report, event, sql, job_type)):
            return (query,)
        if report.facts.engine == "dbt" and job_type not in ("JOB", "SQL"):
            dbt = DbtEvent(self._context, self._sql, value, report.job_name, job_type)
            report = replace(report, job_name=dbt.job_name, facts=dbt.facts(report.facts))
            added = (*dbt.views(), *dbt.relationship_uses(report), *dbt.custom_test_uses(report))
            report = replace(report, dataset_facts=(*report.dataset_facts, *added))
            if sql and job_type == "SNAPSHOT":
                sql = replace(sql, query=snapshot_query(sql.query))
        found = Completed(report.facts)
        if sql:
            role = "running" if report.phase == "running" else ""
            found = self._completed.get(_Fields(report.facts, sql, role))
            if not dbt and not role:  # a later event may list them
                facts = with_unlisted_tables(self._sql, found.facts, sql, report.job_namespace)
                found = replace(found, facts=facts)
        report = with_lasting_job(replace(report, facts=found.facts))  # its SQL may name a drop
        if report.phase in ("running", "failed"):
            return (report,)
        datasets = [*(event.inputs or ()), *(event.outputs or ())]
        listed = whole_schemas(self._context, report.facts, datasets)
        # The event lists the columns as they are after any ALTER in its SQL.
        stated = {each.dataset for each in listed}
        declared = (each for each in found.schemas if each.dataset not in stated)
        report = replace(report, schemas=(*listed, *declared))
        return (report, *(dbt.exposures(report) if dbt else ()))

    def _query_report(
        self, report: Report, event: LineageEvent, sql: SqlFacet, job_type: str
    ) -> Report | None:
        """For an event that is one query of its parent: a report of the parent's run."""
        if (report.facts.engine, job_type) not in (("dbt", "SQL"), ("airflow", "QUERY")):
            return None
        parent = _decode_parent(
            event.run.facets.parent if event.run and event.run.facets else ABSENT
        )
        if not parent:
            return None
        if job_type == "SQL":
            kind = parent.job.name.partition(".")[0]
            fields = _Fields(report.facts, sql, kind if kind in ("snapshot", "test") else "model")
            name = dbt_job_name(self._context.job_name(parent.job.name))
            report = replace(
                report,
                job_name=job_identity(report.job_namespace, name)[1],
                run_id=parent.run.run_id,
                parent="",
                started_by=(),
                phase="running",
                outcome=None,  # the node's own events tell how it went
                facts=self._completed.get(fields).facts,
            )
            if kind != "test":
                return report
            read = {table for each in report.facts.queries for table in each.sources}
            added = several_tables_uses(report, read)
            return replace(report, dataset_facts=(*report.dataset_facts, *added))
        name = hook_job_name(report.job_name)
        if name == report.job_name or report.phase == "failed":
            return None
        facts = self._completed.get(_Fields(report.facts, sql, "hook")).facts
        if facts.mentions and facts == report.facts:
            return None
        # A query counts only once it has completed, and the task's own datasets stay apart.
        facts = Facts(facts.engine) if report.phase == "running" else facts
        return replace(report, job_name=name, run_id=parent.run.run_id, parent="", facts=facts)

    def _complete(self, fields: _Fields) -> Completed:
        facts, sql, role = fields.facts, fields.sql, fields.role
        if role in ("", "running"):
            return self._sql.completed(facts, sql, is_running=bool(role))
        if role == "hook":
            return Completed(hook_query_facts(self._sql, facts, sql) or facts)
        return Completed(dbt_query_facts(self._sql, sql, role))
