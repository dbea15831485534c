"""What dbt's events mean beyond the specification: nodes, tests, exposures and ephemeral models."""

import re
from collections.abc import Iterator
from functools import cached_property

from msgspec import Raw, Struct, field
from msgspec.structs import replace

from streamproc.formats.dbt_tests import days_of, several_tables_uses
from streamproc.formats.format import Context
from streamproc.formats.openlineage.decoding import Shape, lenient
from streamproc.formats.openlineage.sql_facet import SqlFacetReader
from streamproc.model.dataset_facts import ColumnsSeen, Used
from streamproc.model.datasets import Dataset, Job, Ref
from streamproc.model.outcomes import MAX_LABEL_LENGTH
from streamproc.model.plan_editing import using_columns
from streamproc.model.reports import Facts, Mention, Report
from streamproc.naming.dbt_tests import (
    UNREAD_TESTS,
    as_in_test_name,
    relationship_ends,
    tested_node,
)
from streamproc.naming.jobs import dbt_job_name, dbt_job_name_of_event

_ONE_COLUMN_TESTS = ("unique", "not_null", "accepted_values")
_ONE_TABLE_TESTS = re.compile(
    r"(?:dbt_utils\.)?(?:accepted_range|at_least_one|not_accepted_values|not_constant|recency"
    r"|not_empty_string|not_null_proportion|sequential_values|unique_combination_of_columns)"
    r"|(?:dbt_expectations\.)?expect_column_\w+"
)
"""Of the common packages. They take no second table."""
_PLAIN_COLUMN = re.compile(r"\w+")
_REFERENCED_COLUMN = re.compile(r"__(\w+?)__(?:ref|source)_")


class _Config(Shape):
    materialized: str | None = None


class _Model(Shape):
    config: _Config | None = None


class _Exposure(Struct):
    unique_id: str


class _Exposures(Shape):
    exposures: tuple[_Exposure, ...] = ()


class _Assertion(Shape):
    assertion: str = ""
    name: str | None = None
    column: str | None = None
    content: str | None = None
    """Its SQL, from newer releases. It is still a template if dbt skipped the test."""


class _Assertions(Shape):
    assertions: tuple[_Assertion, ...] = ()


class _DatasetFacets(Shape):
    model: _Model = field(default_factory=_Model, name="dbt_model")
    exposures: _Exposures = field(default_factory=_Exposures, name="dbt_exposures")
    data_quality_assertions: _Assertions | None = None


class _Dataset(Shape):
    namespace: str
    name: str
    facets: _DatasetFacets | None = None
    input_facets: _DatasetFacets | None = None


class _Node(Struct):
    unique_id: str | None = None


class _JobFacets(Struct):
    dbt_node: _Node = field(default_factory=_Node)


class _Job(Struct):
    facets: _JobFacets | None = None


class _Event(Shape):
    job: _Job | None = None
    inputs: list[_Dataset] | None = None
    outputs: list[_Dataset] | None = None


_decode = lenient(_Event)


class DbtEvent:
    """One event of a dbt node. Only these are decoded a second time, for dbt's own facets."""

    def __init__(
        self, context: Context, sql: SqlFacetReader, value: bytes, job_name: str, job_type: str
    ) -> None:
        self._context = context
        self._sql = sql
        event = _decode(Raw(value)) or _Event()
        self._datasets = [
            (context.dataset(each.namespace, each.name), facets)
            for each in (*(event.inputs or ()), *(event.outputs or ()))
            for facets in (each.facets, each.input_facets)
            if facets
        ]
        node = event.job.facets.dbt_node.unique_id if event.job and event.job.facets else None
        self._is_test = job_type == "TEST" or (not job_type and job_name.endswith(".test"))
        # Without structured logs, one event has the results of all the tests of a model.
        self._has_all_tests = self._is_test and not (node or job_name).startswith("test.")
        if node:
            name = dbt_job_name(context.job_name(node))
            self.job_name = f"{name}.test" if self._has_all_tests else name
        else:
            self.job_name = dbt_job_name_of_event(job_name, is_test=self._is_test)

    def facts(self, facts: Facts) -> Facts:
        """Without what is no table: an ephemeral model, and a test's table of failures."""
        ephemeral = {
            dataset
            for dataset, facets in self._datasets
            if facets.model.config and facets.model.config.materialized == "ephemeral"
        }
        if any(each.written and each.dataset in ephemeral for each in facts.mentions):
            return Facts(facts.engine)
        if not (ephemeral or self._is_test):
            return facts
        mentions = tuple(
            each
            for each in facts.mentions
            if each.dataset not in ephemeral and (each.read or not self._is_test)
        )
        tested = dict(self._tested_columns()) if self._has_all_tests else {}
        for _, _, tables in self._custom_tests:
            tested |= dict.fromkeys(tables)
        statements = (using_columns(None, tested),) if tested else ()
        return replace(facts, mentions=mentions, statements=statements)

    def exposures(self, report: Report) -> Iterator[Report]:
        """Each is a reader of the event's datasets that list it. Its columns are unknown."""
        for dataset, facets in self._datasets:
            for exposure in facets.exposures.exposures:
                name = dbt_job_name(self._context.job_name(exposure.unique_id))
                facts = Facts("dbt", (Mention(dataset, read=True),))
                if any(each.dataset == dataset for each in report.facts.mentions):
                    yield Report(report.job_namespace, name, "", report.time_us, "whole", facts)

    def views(self) -> Iterator[ColumnsSeen]:
        for dataset, facets in self._datasets:
            if facets.model.config and facets.model.config.materialized == "view":
                yield ColumnsSeen(Ref(dataset), (), is_view=True)

    def relationship_uses(self, report: Report) -> tuple[Used, ...]:
        """Of both ends of each `relationships` test, since the event lists only one's table."""
        job = Job(report.job_namespace, report.job_name, "dbt")
        days = days_of(report)
        uses = []
        for dataset, facets in self._datasets if self._has_all_tests else ():
            for test in (facets.data_quality_assertions or _Assertions()).assertions:
                ends = list(relationship_ends(test.name or "", test.column or ""))
                for name, column, is_own in ends:
                    uses.append(Used(Ref(tested_node(name)), job, "query", (column,), days, is_own))
                if test.assertion == "relationships" and not ends:  # it may be another table's
                    node = tested_node(dataset.name.rpartition(".")[2])
                    uses.append(Used(Ref(node), job, "query", (), days))
        return tuple(uses)

    def custom_test_uses(self, report: Report) -> Iterator[Used]:
        """Of the tests that read a second table, or may."""
        job = Job(report.job_namespace, report.job_name, "dbt")
        for dataset, test, tables in self._custom_tests:
            if tables:
                yield from several_tables_uses(report, {dataset, *tables})
                continue
            name = as_in_test_name(test.name or test.assertion)[:MAX_LABEL_LENGTH]
            about = (name if test.name else f"*{name}*", dataset.namespace, dataset.name)
            yield Used(Ref(UNREAD_TESTS), job, "statement", about, days_of(report))

    @cached_property
    def _custom_tests(self) -> list[tuple[Dataset, _Assertion, set[Dataset]]]:
        """Those whose kind does not tell their tables, each with those of its SQL, if known."""
        return [
            (dataset, test, self._sql.tables_read(test.content, dataset) if test.content else set())
            for dataset, facets in (self._datasets if self._is_test else ())
            for test in (facets.data_quality_assertions or _Assertions()).assertions
            if not _has_known_tables(test)
        ]

    def _tested_columns(self) -> Iterator[tuple[Dataset, set[str] | None]]:
        for dataset, facets in self._datasets:
            if facets.data_quality_assertions:
                tests = facets.data_quality_assertions.assertions
                columns = {_tested_column(test, dataset) for test in tests}
                yield dataset, None if "" in columns else columns


def _has_known_tables(test: _Assertion) -> bool:
    if test.assertion == "relationships":
        return any(relationship_ends(test.name or "", test.column or ""))
    return test.assertion in _ONE_COLUMN_TESTS or bool(_ONE_TABLE_TESTS.fullmatch(test.assertion))


def _tested_column(test: _Assertion, table: Dataset) -> str:
    """Empty if the test may use any."""
    column = test.column or ""
    if test.assertion == "relationships":
        # The producer lists it under either table, but always with the referring one's column.
        name = (test.name or "").lower()
        if f"_{table.name.rpartition('.')[2]}_{column}__".lower() not in name:
            referenced = _REFERENCED_COLUMN.search(name)
            column = referenced[1] if referenced else ""
    elif test.assertion not in _ONE_COLUMN_TESTS:
        return ""
    return column if _PLAIN_COLUMN.fullmatch(column) else ""
