"""Tells a table's own tests, which go with it, from the tests of other tables that read it."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice

from streamproc.model.dataset_facts import Used
from streamproc.model.datasets import Dataset, Job
from streamproc.naming.dbt_tests import (
    UNREAD_TESTS,
    as_in_test_name,
    several_tables_node,
    tested_node,
)
from streamproc.naming.jobs import DBT_NAMESPACE
from streamproc.queries.graph.other_uses import other_uses
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.stages.graph.input_uses import uses_of
from streamproc.stages.graph.run_status import testers_of

_MAX_WRITERS = 20
_OF_ONE_TABLE = re.compile(r"test\.[^.]+\.(?:source_)?(?:not_null|unique|accepted_values)_")
_RELATIONSHIP = re.compile(r"test\.[^.]+\.(?:source_)?relationships_(\w+?)__(?:ref|source)(_\w+)")


class TableTests:
    """The tests of one table. `graph` must have every edge."""

    def __init__(self, graph: GraphView, table: Dataset) -> None:
        self._graph = graph
        self._table = table
        self._claims = ClaimReader(graph.state())

    def is_own(self, job: Job) -> bool:
        """Whether a job that reads the table does so only to test it."""
        if job.engine != "dbt":
            is_tester = (job.namespace, job.name) in self._testers
            return is_tester and not self._claims.has_claims_of(job)
        if ends := _RELATIONSHIP.match(job.name.lower()):
            is_referring = any(ends[1].startswith(f"{name}_") for name in self._names)
            if any(ends[2].rstrip("_").endswith(f"_{name}") for name in self._names):
                return False
            if is_referring:
                return True
        several = self._graph.node_of(several_tables_node(job.name))
        if any(use.job == job for use in other_uses(self._graph, several, None, None)):
            return False
        if _OF_ONE_TABLE.match(job.name):
            return True
        if any(use.job.name == job.name for node in self._nodes for use in self._referring(node)):
            return False  # one job has all the tests that dbt's events list under the table
        return any(
            name == job.name and job.namespace in (namespace, DBT_NAMESPACE)
            for namespace, name in self._testers
        )

    def of_other_tables(self, since_ms: int | None) -> Iterator[tuple[Used, bool]]:
        """The `relationships` tests that refer to its name, each with whether that is surely it."""
        models = {(job.namespace, tested_node(job.name.split(".")[1])) for job in self._models}
        for name in self._names:
            node = tested_node(name)
            for use in other_uses(self._graph, self._graph.node_of(node), None, since_ms):
                if not use.feeds_itself:
                    yield use, (use.job.namespace, node) in models

    def _referring(self, node: Dataset) -> Iterator[Used]:
        return (use for use in uses_of(self._graph.state(), node) if not use.feeds_itself)

    @cached_property
    def _testers(self) -> set[tuple[str, str]]:
        return set(testers_of(self._graph.state(), self._table))

    @cached_property
    def _models(self) -> set[Job]:
        slots = islice(self._claims.slots_on(self._table), _MAX_WRITERS)
        jobs = (self._claims.claim_in(slot).job for slot, _ in slots)
        return {job for job in jobs if job.engine == "dbt" and "." in job.name}

    @cached_property
    def _names(self) -> list[str]:
        names = [self._table.name.rpartition(".")[2], *(j.name.split(".")[1] for j in self._models)]
        return sorted(set(map(as_in_test_name, names)))

    @cached_property
    def _nodes(self) -> list[Dataset]:
        return [self._graph.node_of(tested_node(name)) for name in self._names]


class UnreadTests:
    """The dbt tests whose SQL is not known. Each may read any table of its server."""

    def __init__(self, graph: GraphView, since_ms: int | None) -> None:
        self._graph = graph
        self._since_ms = since_ms

    def reason(self, table: Dataset) -> str | None:
        return self._by_server.get(table.namespace)

    @cached_property
    def _by_server(self) -> dict[str, str]:
        graph, reasons = self._graph, {}
        uses = other_uses(graph, graph.node_of(UNREAD_TESTS), None, self._since_ms)
        for job, (test, namespace, name) in sorted((use.job, use.columns or ()) for use in uses):
            listed = graph.node_of(Dataset(namespace, name))
            if listed.namespace not in reasons and not self._is_read(job, test, listed):
                reasons[listed.namespace] = (
                    f"dbt {job.name} may use it in the test {test.strip('*')}, whose SQL no event "
                    "gave; load dbt's manifest"
                )
        return reasons

    def _is_read(self, job: Job, test: str, listed: Dataset) -> bool:
        """Whether a manifest or a logged query has told the test's tables."""
        return any(
            fnmatchcase(as_in_test_name(parts[2]), test) and (read.from_sql or read.reader != job)
            for read in self._graph.unscoped.reads(listed)
            if len(parts := read.reader.name.split(".")) > 2 and parts[0] == "test"
            if read.from_sql or read.reader.namespace == DBT_NAMESPACE
        )
