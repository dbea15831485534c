"""Which jobs a scope, or `naming.ignore_jobs`, leaves out."""

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.datasets import Job
from streamproc.model.reports import JobName
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.claim_index import INDEXED_CLAIMS
from streamproc.stages.graph.raw_names import RAW_NAMES
from streamproc.stages.graph.usage import readers_by_key
from streamproc.state.keys import text_key


class JobsInScope(Struct):
    """A job with no datasets is in neither, unless its own name is left out."""

    outside: set[JobName]
    with_datasets: set[JobName]
    """Those with a dataset in the scope. Empty if the scope has every dataset."""


class JobsInScopeQuery(GraphQuery[JobsInScope], frozen=True):
    """A job is outside the scope if its name is, or if all its datasets are."""

    jobs: frozenset[JobName]

    def read(self, graph: GraphView, config: Config) -> JobsInScope:
        refused = {job for job in self.jobs if not graph.counts_job(Job(*job, ""))}
        rules = graph.scope.rules
        if not (rules.datasets or rules.exclude_datasets):
            return JobsInScope(refused, set())
        nodes = [
            (job, indexed.node)
            for job in self.jobs
            for _, indexed in graph.state()[INDEXED_CLAIMS].scan(text_key("job", *job))
        ]
        for name_key, reader in readers_by_key(graph.state()):
            job = (reader.namespace, reader.name)
            if job in self.jobs and (raw := graph.state()[RAW_NAMES].get(name_key)):
                nodes.append((job, raw.node))
        inside = {job for job, node in nodes if rules.has_dataset(node.namespace, node.name)}
        elsewhere = {job for job, _ in nodes} - inside
        graph.scope.left_out.jobs |= elsewhere
        return JobsInScope(refused | elsewhere, inside - refused)
