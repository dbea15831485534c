"""How a scope reaches a query: with the lane's store, as a filter that notes what it refuses."""

from collections.abc import Mapping

from msgspec import Struct, field

from streamproc.config.rules import Naming
from streamproc.config.scopes import Scope, choose_scope
from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Job
from streamproc.naming.servers import is_unnamed
from streamproc.queries.responses import DatasetJson, ScopeJson
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.graph.resolver import stored_rules
from streamproc.stages.jobs.run_history import PastRun
from streamproc.stages.remembered_settings import stored_scopes
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

_MAX_COUNTED = 2_000
_MAX_EXAMPLES = 3


class LeftOut(Struct):
    """What a scope refused while one or more queries were answered."""

    scope: str
    datasets: set[Dataset] = field(default_factory=set)
    jobs: set[tuple[str, str]] = field(default_factory=set)
    more: bool = False

    def add(self, other: "LeftOut") -> "LeftOut":
        datasets, jobs = self.datasets | other.datasets, self.jobs | other.jobs
        return LeftOut(
            self.scope,
            set(sorted(datasets)[:_MAX_COUNTED]),
            set(sorted(jobs)[:_MAX_COUNTED]),
            self.more or other.more or max(len(datasets), len(jobs)) > _MAX_COUNTED,
        )

    def as_json(self) -> ScopeJson:
        examples = [DatasetJson.of(each) for each in sorted(self.datasets)[:_MAX_EXAMPLES]]
        return ScopeJson(self.scope, len(self.datasets), len(self.jobs), examples, self.more)


def joined(one: LeftOut | None, other: LeftOut | None) -> LeftOut | None:
    return one.add(other) if one and other else one or other


class ScopeFilter:
    """Says whether a scope has a dataset or a job, and notes each that it has not."""

    def __init__(self, name: str, rules: Scope, naming: Naming) -> None:
        self._corrections = Corrections(naming)
        self.name = name
        self.rules = rules
        self.left_out = LeftOut(name)

    def has_dataset(self, dataset: Dataset) -> bool:
        if self.rules.has_dataset(dataset.namespace, dataset.name):
            return True
        if len(self.left_out.datasets) < _MAX_COUNTED:
            self.left_out.datasets.add(dataset)
        else:
            self.left_out.more = True
        return False

    def has_job(self, job: Job) -> bool:
        if self.rules.has_job(job.namespace, job.name):
            return True
        if len(self.left_out.jobs) < _MAX_COUNTED:
            self.left_out.jobs.add((job.namespace, job.name))
        else:
            self.left_out.more = True
        return False

    def has_run(self, run: PastRun) -> bool:
        """By what it wrote or tested. One that names nothing, as a DAG's, is in every scope."""
        return self.place_of(run) is not False

    @property
    def limits_datasets(self) -> bool:
        return bool(self.rules.datasets or self.rules.exclude_datasets)

    def place_of(self, run: PastRun) -> bool | None:
        """Whether a run is in the scope, or None if it names nothing that would tell."""
        if not self.limits_datasets:
            return True
        names = [n for each in run.targets for n in (each.ref.dataset, *each.ref.tables)]
        if run.inherits_targets:
            names = list(run.heir_reads)
        names += [each.dataset for each in run.outcome.assertions] if run.outcome else ()
        return self.has_any(names) if names else None

    def has_any(self, names: list[Dataset]) -> bool:
        """Of datasets as a run named them."""
        nodes = [self._corrections.rewritten(self._corrections.located(n)) for n in names]
        return any(is_unnamed(n.namespace) or self.has_dataset(n) for n in nodes)


_NO_SCOPE = ScopeFilter("", Scope(), Naming())


class ScopedStore:
    """A lane's store with the scope of the query that reads it. It gives every row."""

    def __init__(self, whole: KeyValueStore, scope: ScopeFilter) -> None:
        self.whole = whole
        self.scope = scope
        self.get = whole.get
        self.scan = whole.scan


def scope_of(store: KeyValueStore) -> ScopeFilter:
    """The filter for a query that scans a table itself. With no scope, it refuses nothing."""
    return store.scope if isinstance(store, ScopedStore) else _NO_SCOPE


def without_scope(store: KeyValueStore) -> KeyValueStore:
    return store.whole if isinstance(store, ScopedStore) else store


def known_scopes(config: Config, graph_lane: KeyValueStore) -> Mapping[str, Scope]:
    """Those of the configuration, or else those with which the state was last written."""
    return config.scopes or stored_scopes(State(graph_lane))


def filter_for(text: str, config: Config, graph_lane: KeyValueStore) -> ScopeFilter | None:
    """The filter of a query's `scope`, or None for everything. It may raise `ValueError`."""
    chosen = choose_scope(known_scopes(config, graph_lane), text)
    if chosen is None:
        return None
    naming = stored_rules(State(graph_lane)) if config.naming == Naming() else config.naming
    return ScopeFilter(*chosen, naming)
