"""Finding namespaces that look like one store under two names, to suggest an alias for them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations, groupby, islice
from typing import NamedTuple, Self

from msgspec import Struct, field

from streamproc.config.scopes import Scope
from streamproc.model.datasets import Dataset
from streamproc.naming.environments import environment_of
from streamproc.naming.paths import in_filesystem
from streamproc.queries.graph.view import GraphView
from streamproc.queries.status.hints import alias_line
from streamproc.stages.remembered_settings import DEFAULT_HIVE

_MAX_NAMESPACES = 300
"""Every pair is compared, so their number is bounded."""

_MAX_EXAMPLES = 3
_MIN_SHARED_NAMES = 2
_ADDRESS = re.compile(r"([a-z0-9+]+)://([\w.-]+|\[[0-9a-f:]+\])(?::([0-9]+))?(/.*)?")
_USUAL_PORTS = {"hive": "9083", "kafka": "9092", "hdfs": "8020"}

_SERVES_TABLES_OF = {"spark": "hive"}
"""The schemes of servers that show the tables of another scheme's store."""


class SharedNames(Struct):
    """The dataset names that two namespaces both have."""

    count: int = 0
    examples: list[str] = field(default_factory=list)


class SimilarNamespace(Struct):
    """A suggestion that `namespace` is another name of the store `same_as`."""

    namespace: str
    same_as: str
    reason: str
    guess: bool
    """Whether the evidence also fits two stores, such as production and staging."""
    shared: SharedNames

    @property
    def fix(self) -> str:
        """The line for [naming] that joins the two."""
        return alias_line(self.namespace, self.same_as)


class _Address(Struct, frozen=True):
    """A namespace that names a server, taken apart. A part that it lacks is empty."""

    namespace: str
    scheme: str
    host: str
    port: str
    path: str

    @classmethod
    def parse(cls, namespace: str) -> Self | None:
        """None unless it names a server. A bucket does not: it has one name everywhere."""
        match = _ADDRESS.fullmatch(namespace)
        if not match:
            return None
        scheme, host, port, path = match.groups("")
        if scheme != "hdfs" and in_filesystem(Dataset(namespace, "")):
            return None
        return cls(namespace, scheme, host, port, path)

    @property
    def kind(self) -> tuple[str, str]:
        """Only addresses of the same kind can name the same store."""
        return _SERVES_TABLES_OF.get(self.scheme, self.scheme), self.path

    @property
    def rank(self) -> tuple[bool, bool, bool, bool, str]:
        """Lower is better as a canonical name.

        An alias always points to a lower rank, so no set of suggestions can form a cycle.
        """
        has_domain = re.search(r"\.[a-z]", self.host) is not None
        return (
            self.namespace == DEFAULT_HIVE,
            self.scheme in _SERVES_TABLES_OF,
            self.port != _USUAL_PORTS.get(self.scheme),
            not has_domain,
            self.namespace,
        )


class _Evidence(NamedTuple):
    reason: str
    strong: bool
    """Whether, together with a shared dataset name, it is more than a guess."""


def find_similar_namespaces(
    graph: GraphView, scopes: Mapping[str, Scope]
) -> list[SimilarNamespace]:
    """At most one suggestion for each namespace, the most likely first. None joins environments."""
    parsed = filter(None, map(_Address.parse, graph.namespaces()))
    addresses = sorted(islice(parsed, _MAX_NAMESPACES), key=lambda address: address.rank)
    sizes, shared = _count_names(graph, addresses)
    environments = _environments(graph, addresses, scopes)
    suggestions: list[SimilarNamespace] = []
    for index, address in enumerate(addresses):
        candidates = []
        for better in addresses[:index]:
            if (
                better.kind != address.kind
                or environments[better.namespace] != environments[address.namespace]
            ):
                continue
            shared_names = shared.get((better, address), SharedNames())
            if candidate := _compare(address, better, shared_names, sizes):
                candidates.append(candidate)
        if candidates:
            suggestions.append(_best(candidates, suggestions))
    return sorted(suggestions, key=_most_likely_first)


def _environments(
    graph: GraphView, addresses: list[_Address], scopes: Mapping[str, Scope]
) -> dict[str, tuple[str, set[str]]]:
    """By namespace: the environment that its name suggests, and the scopes of its datasets."""
    found: dict[str, tuple[str, set[str]]] = {
        each.namespace: (environment_of(each.namespace), set()) for each in addresses
    }
    for dataset in graph.datasets() if scopes else ():
        if dataset.namespace in found:
            holding = (
                n for n, s in scopes.items() if s.has_dataset(dataset.namespace, dataset.name)
            )
            found[dataset.namespace][1].update(holding)
    return found


def _count_names(
    graph: GraphView, addresses: list[_Address]
) -> tuple[Counter[_Address], dict[tuple[_Address, _Address], SharedNames]]:
    """Count the dataset names of each address, and of each pair in the order of `addresses`.

    One pass is enough, since the graph lists the datasets of one name together.
    """
    order = {address.namespace: index for index, address in enumerate(addresses)}
    sizes: Counter[_Address] = Counter()
    shared: dict[tuple[_Address, _Address], SharedNames] = defaultdict(SharedNames)
    for name, datasets in groupby(graph.datasets(), key=lambda dataset: dataset.name.casefold()):
        indexes = {order[each.namespace] for each in datasets if each.namespace in order}
        with_name = [addresses[index] for index in sorted(indexes)]
        sizes.update(with_name)
        for pair in combinations(with_name, 2):
            shared[pair].count += 1
            if len(shared[pair].examples) < _MAX_EXAMPLES:
                shared[pair].examples.append(name)
    return sizes, shared


def _compare(
    address: _Address, better: _Address, shared: SharedNames, sizes: Counter[_Address]
) -> SimilarNamespace | None:
    some_shared = shared.count > 0
    mostly_shared = shared.count >= max(_MIN_SHARED_NAMES, min(sizes[address], sizes[better]) / 2)
    found = _evidence(address, better, some_shared=some_shared, mostly_shared=mostly_shared)
    strongest = next(found, None)
    if strongest is None:
        return None
    return SimilarNamespace(
        namespace=address.namespace,
        same_as=better.namespace,
        reason=strongest.reason,
        guess=not (strongest.strong and some_shared),
        shared=shared,
    )


def _evidence(
    address: _Address, better: _Address, *, some_shared: bool, mostly_shared: bool
) -> Iterator[_Evidence]:
    """The reasons to think that two addresses name one store, the strongest first."""
    short, full = sorted((address.host, better.host), key=len)
    same_host = f"{full}.".startswith(f"{short}.")
    if address.namespace == DEFAULT_HIVE and better.scheme == "hive":
        yield _Evidence("Hive's records name no metastore", strong=True)
    if address.scheme != better.scheme and (same_host or some_shared):
        yield _Evidence("a Spark Thrift server shows a metastore's tables", strong=same_host)
    if same_host and address.port == better.port:
        yield _Evidence("a short host name and a full one", strong=True)
    if same_host and (some_shared or address.scheme in _USUAL_PORTS):
        # HiveServer2 often runs beside its metastore. Two databases on one host are two stores.
        hive_ports = {address.port, better.port} == {"9083", "10000"}
        yield _Evidence("one host, on two ports", strong=hive_ports)
    if some_shared and re.sub("[0-9]+", "", address.host) == re.sub("[0-9]+", "", better.host):
        reason = "hosts that differ in a number, as the members of one cluster do"
        yield _Evidence(reason, strong=False)
    if mostly_shared:
        reason = "similar contents, which production and staging would have too"
        yield _Evidence(reason, strong=False)


def _best(candidates: list[SimilarNamespace], earlier: list[SimilarNamespace]) -> SimilarNamespace:
    """The most likely candidate. It becomes a guess if several separate stores are likely."""
    best = min(candidates, key=_most_likely_first)
    aliases = {each.namespace: each.same_as for each in earlier if not each.guess}
    stores = {aliases.get(each.same_as, each.same_as) for each in candidates if not each.guess}
    if len(stores) > 1:
        best.guess = True
        best.reason += f", but {len(stores)} stores fit"
    return best


def _most_likely_first(suggestion: SimilarNamespace) -> tuple[bool, int]:
    return suggestion.guess, -suggestion.shared.count
