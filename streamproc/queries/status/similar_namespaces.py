"""Namespaces that look like one store under two names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations, groupby, islice
from typing import Any, Self

from msgspec import Struct, field

from streamproc.model.datasets import Dataset
from streamproc.naming.paths import in_filesystem
from streamproc.queries.graph.view import GraphView
from streamproc.queries.status.hints import DEFAULT_HIVE, alias_line

_MAX_NAMESPACES = 300
_EXAMPLES = 3
_MIN_SHARED = 2
_ADDRESS = re.compile(r"([a-z0-9+]+)://([\w.-]+|\[[0-9a-f:]+\])(?::([0-9]+))?(/.*)?")
_SAME_TABLES = {"spark": "hive"}
_USUAL_PORTS = {"hive": "9083", "kafka": "9092", "hdfs": "8020"}


class Shared(Struct):
    """The dataset names that two namespaces both have."""

    count: int = 0
    examples: list[str] = field(default_factory=list)


class SimilarNamespace(Struct):
    namespace: str
    same_as: str
    reason: str
    guess: bool
    """Two stores that hold the same tables, such as production and staging, would look alike."""
    shared: Shared

    @property
    def fix(self) -> str:
        return alias_line(self.namespace, self.same_as)

    def as_json(self) -> dict[str, Any]:
        return {
            "namespace": self.namespace,
            "same_as": self.same_as,
            "reason": self.reason,
            "guess": self.guess,
            "shared_name_count": self.shared.count,
            "shared_names": self.shared.examples,
            "fix": self.fix,
        }


class _Address(Struct, frozen=True):
    namespace: str
    scheme: str
    host: str
    port: str
    folder: str

    @classmethod
    def of(cls, namespace: str) -> Self | None:
        """None unless it names a server. A bucket has one name everywhere."""
        if not (match := _ADDRESS.fullmatch(namespace)):
            return None
        if match[1] != "hdfs" and in_filesystem(Dataset(namespace, "")):
            return None
        return cls(namespace, *match.groups(""))

    @property
    def kind(self) -> tuple[str, str]:
        return _SAME_TABLES.get(self.scheme, self.scheme), self.folder

    @property
    def rank(self) -> tuple[Any, ...]:
        """An alias points to the lower rank, so no set of suggestions can form a cycle."""
        return (
            self.namespace == DEFAULT_HIVE,
            self.scheme in _SAME_TABLES,
            self.port != _USUAL_PORTS.get(self.scheme),
            not re.search(r"\.[a-z]", self.host),
            self.namespace,
        )


def find_twins(graph: GraphView) -> list[SimilarNamespace]:
    """At most one for each namespace, the likely ones first."""
    found = filter(None, map(_Address.of, graph.namespaces()))
    addresses = sorted(islice(found, _MAX_NAMESPACES), key=lambda address: address.rank)
    sizes, shared = _count_names(graph, addresses)
    twins: list[SimilarNamespace] = []
    for index, address in enumerate(addresses):
        candidates = [
            twin
            for better in addresses[:index]
            if better.kind == address.kind
            and (twin := _compare(address, better, shared.get((better, address), Shared()), sizes))
        ]
        if candidates:
            twins.append(_best(candidates, twins))
    return sorted(twins, key=lambda twin: (twin.guess, -twin.shared.count))


def _count_names(
    graph: GraphView, addresses: list[_Address]
) -> tuple[Counter[_Address], dict[tuple[_Address, _Address], Shared]]:
    """One pass, since the graph lists namesakes together."""
    order = {address.namespace: index for index, address in enumerate(addresses)}
    sizes: Counter[_Address] = Counter()
    shared: dict[tuple[_Address, _Address], Shared] = defaultdict(Shared)
    for name, namesakes in groupby(graph.datasets(), key=lambda dataset: dataset.name.casefold()):
        indexes = {order[each.namespace] for each in namesakes if each.namespace in order}
        holders = [addresses[index] for index in sorted(indexes)]
        sizes.update(holders)
        for pair in combinations(holders, 2):
            shared[pair].count += 1
            if len(shared[pair].examples) < _EXAMPLES:
                shared[pair].examples.append(name)
    return sizes, shared


def _compare(
    one: _Address, better: _Address, shared: Shared, sizes: Counter[_Address]
) -> SimilarNamespace | None:
    mostly_shared = shared.count >= max(_MIN_SHARED, min(sizes[one], sizes[better]) / 2)
    for reason, likely in _reasons(one, better, bool(shared.count), mostly_shared):
        return SimilarNamespace(
            one.namespace, better.namespace, reason, not (likely and shared.count), shared
        )
    return None


def _reasons(
    one: _Address, better: _Address, some_shared: bool, mostly_shared: bool
) -> Iterator[tuple[str, bool]]:
    """Strongest first, each with whether shared names would make it more than a guess."""
    short, full = sorted((one.host, better.host), key=len)
    same_host = f"{full}.".startswith(f"{short}.")
    if one.namespace == DEFAULT_HIVE and better.scheme == "hive":
        yield "Hive's records name no metastore", True
    if one.scheme != better.scheme and (same_host or some_shared):
        yield "a Spark Thrift server shows a metastore's tables", same_host
    if same_host and one.port == better.port:
        yield "a short host name and a full one", True
    if same_host and (some_shared or one.scheme in _USUAL_PORTS):
        # HiveServer2 often runs beside its metastore. Two databases on one host are two stores.
        yield "one host, on two ports", {one.port, better.port} == {"9083", "10000"}
    if some_shared and re.sub("[0-9]+", "", one.host) == re.sub("[0-9]+", "", better.host):
        yield "hosts that differ in a number, as the members of one cluster do", False
    if mostly_shared:
        yield "similar contents, which production and staging would have too", False


def _best(candidates: list[SimilarNamespace], earlier: list[SimilarNamespace]) -> SimilarNamespace:
    """Where several stores fit that are not themselves one, the choice is a guess."""
    best = min(candidates, key=lambda twin: (twin.guess, -twin.shared.count))
    joined = {twin.namespace: twin.same_as for twin in earlier if not twin.guess}
    likely = {joined.get(twin.same_as, twin.same_as) for twin in candidates if not twin.guess}
    if len(likely) > 1:
        best.guess = True
        best.reason += f", but {len(likely)} stores fit"
    return best
