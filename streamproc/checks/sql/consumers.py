"""The jobs and readers that use a table, as the state knows them."""

from collections.abc import Iterator

from msgspec import Struct

from streamproc.checks.recent_view import RecentView
from streamproc.checks.sql.tables import ROWS
from streamproc.model.datasets import Dataset, Job, Link
from streamproc.model.schemas import RunStatement
from streamproc.queries.graph.other_uses import without_replaced
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.stages.graph.raw_names import name_keys_of
from streamproc.stages.graph.usage import READS, unretired


class Consumer(Struct, eq=False):
    """One statement of a job or reader or, where its SQL is not known, its use of one table."""

    job: Job
    target: Dataset | None
    sources: tuple[Dataset, ...]
    last_run_ms: int | None = None
    sql: RunStatement | None = None
    links: tuple[Link, ...] = ()
    """With no `sql`, what it is known to use."""
    may_use_any: bool = False
    is_view: bool = False
    run_id: str = ""

    place: tuple[str, int] | None = None
    """Its file and line, if its text is in the change."""
    old: RunStatement | None = None
    """The statement that it takes the place of."""
    has_old_text: bool = True
    """False where `old` is a stored plan, which has no literals or operators."""
    is_edited: bool = False
    keeps_rows: bool = False

    @property
    def defines(self) -> bool:
        return self.sql is not None and self.sql.statement.effect == "defines"


class StoredConsumers:
    """Reads each dataset's writers and readers once, when they are first asked for."""

    def __init__(self, graph: RecentView, since_ms: int | None) -> None:
        self._graph = graph
        self._since_ms = since_ms or 0
        self._claims = ClaimReader(graph.state())
        self._writers: dict[Dataset, list[Consumer]] = {}
        self._users: dict[Dataset, list[Consumer]] = {}

    def writers(self, node: Dataset) -> list[Consumer]:
        if node not in self._writers:
            self._writers[node] = [
                w for w in self._read_writers(node) if self._graph.counts_job(w.job)
            ]
        return self._writers[node]

    def users(self, node: Dataset) -> list[Consumer]:
        """Those that read it, and those that write it."""
        if node not in self._users:
            edges = self._graph.edges_out_of(node)
            jobs = (each for edge in edges for each in self.writers(edge.target))
            reading = (each for each in jobs if node in each.sources)
            readers = (each for each in self._readers(node) if self._graph.counts_job(each.job))
            self._users[node] = [*reading, *self.writers(node), *readers]
        return self._users[node]

    def _read_writers(self, node: Dataset) -> Iterator[Consumer]:
        if node in self._graph.dead_ends:
            return
        is_view, resolve = self._graph.is_view(node), self._claims.resolver.node
        for indexed, claim in self._claims.live(node):
            run = indexed.run_info
            time_ms = run.time_us and run.time_us // 1000
            # A view stands until it is dropped, however long ago it was made.
            if time_ms and time_ms < self._since_ms and not (run.ongoing or is_view):
                continue
            in_sql: set[Dataset] = set()
            for each in claim.sql.statements if claim.sql else ():
                sources = tuple(resolve(each.ref(name)) for name in each.statement.sources)
                in_sql.update(sources)
                yield Consumer(
                    claim.job, node, sources, time_ms, each, is_view=is_view, run_id=run.run_id
                )
            completes = claim.sql is not None and claim.sql.completes
            for used in self._claims.inputs(claim):
                if used.source not in in_sql or (completes and used.links):
                    yield Consumer(
                        claim.job,
                        node,
                        (used.source,),
                        time_ms,
                        links=used.links,
                        may_use_any=not used.links,
                        run_id=run.run_id,
                    )

    def _readers(self, node: Dataset) -> Iterator[Consumer]:
        state, resolve = self._graph.state(), self._claims.resolver.node
        for key in name_keys_of(state, node):
            stored = filter(None, (unretired(state, each) for _, each in state[READS].scan(key)))
            for read in without_replaced(self._graph, node, list(stored), self._since_ms or None):
                since_ms = 0 if read.ongoing else self._since_ms
                if read.last_ms < since_ms:
                    continue
                used = (name for name, time_ms in read.columns.items() if time_ms >= since_ms)
                links = tuple(Link(name, ROWS, "indirect") for name in used)
                may_use_any = read.unlisted_ms is not None and read.unlisted_ms >= since_ms
                yield Consumer(
                    read.reader, None, (node,), read.last_ms, links=links, may_use_any=may_use_any
                )
                for each, time_ms in read.statements:
                    if time_ms >= since_ms:
                        sources = tuple(resolve(each.ref(n)) for n in each.statement.sources)
                        yield Consumer(read.reader, None, sources, time_ms, each)
