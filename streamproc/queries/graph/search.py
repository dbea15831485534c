"""From what a person typed to a dataset or a column of the graph."""

import re
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from heapq import nsmallest
from itertools import islice
from typing import TypeVar

from streamproc.model.datasets import Dataset, columns_overlap
from streamproc.naming.canonical import normalize
from streamproc.naming.credentials import without_credentials
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.corrections import Corrections

T = TypeVar("T")

NEAR_MATCHES = 5
_MIN_LIKENESS = 0.7
_MAX_SPLITS = 32
_MAX_NAMESPACES = 1_000
_SEPARATOR = re.compile("://|[/: ]")


class UnknownDataset(LookupError):
    def __init__(self, text: str, near: list[Dataset], ignored: bool = False) -> None:
        why = ", as naming.ignore keeps it out" if ignored else ""
        super().__init__(f'no dataset "{text}" is in the graph{why}')
        self.near = near


class AmbiguousDataset(LookupError):
    def __init__(self, text: str, choices: list[Dataset]) -> None:
        super().__init__(f'"{text}" names {len(choices):,} datasets')
        self.choices = choices


class UnknownColumn(LookupError):
    def __init__(self, dataset: Dataset, column: str, near: list[str], known: list[str]) -> None:
        super().__init__(f'no lineage names a column "{column}" of {dataset.name}')
        self.near = near
        self.known = known


def find_dataset(graph: GraphView, text: str, namespace: str | None = None) -> Dataset:
    """`text` is a name, or a namespace and a name in one, such as "s3://bucket/path".

    Any spelling that resolves to a dataset finds it. A match in another case comes after those.
    """
    for found in _matches(graph, text, namespace):
        if len(found) > 1:
            raise AmbiguousDataset(without_credentials(text), sorted(found))
        if found:
            return found.pop()
    text = without_credentials(text)
    near = _nearest(text, graph.datasets(), _whole_name if "://" in text else _short_names)
    ignored = Corrections(graph.rules()).ignores(Dataset(namespace or "", text))
    typed = f"{without_credentials(namespace)} {text}" if namespace else text
    raise UnknownDataset(typed, near, ignored)


def _matches(graph: GraphView, text: str, namespace: str | None) -> Iterator[set[Dataset]]:
    """The datasets that the text may mean, the most literal reading first."""
    typed = {(namespace, text)} if namespace else set(_splits(text))
    spelled = {normalize(*pair) for pair in typed}
    whole = {Dataset(*pair) for pair in typed} | spelled
    named = {dataset.name for dataset in whole} | {text}
    candidates = {dataset for name in named for dataset in graph.datasets_named(name)}
    yield {d for d in candidates if d in whole or (not namespace and d.name == text)}
    yield _nodes_of(graph, spelled)
    folded = set(map(_folded, whole))
    yield {
        d
        for d in candidates
        if _folded(d) in folded or (not namespace and d.name.casefold() == text.casefold())
    }
    if not namespace and "://" not in text:
        yield _nodes_of(graph, {normalize(each, text) for each in _likely_namespaces(graph)})


def _nodes_of(graph: GraphView, spelled: set[Dataset]) -> set[Dataset]:
    """An ambiguous path that is no node itself stands for each of its tables."""
    nodes = set(filter(graph.has, map(graph.node_of, spelled)))
    return nodes or {
        table for path in spelled for table in graph.tables_at(path) if graph.has(table)
    }


def _likely_namespaces(graph: GraphView) -> Iterator[str]:
    """Where a bare name may be from. A rule can leave a namespace with no dataset of its own."""
    rules = graph.rules()
    yield from islice(graph.namespaces(), _MAX_NAMESPACES)
    yield from rules.aliases
    yield from (rewrite.namespace for rewrite in rules.rewrites)
    if rules.mounts:
        yield "dbfs"


def find_column(graph: GraphView, dataset: Dataset, text: str) -> str:
    """Where nothing names any column of the dataset, there is nothing to check `text` against."""
    known = graph.columns(dataset)
    if text in known or not known:
        return text
    columns = sorted(known)
    for column in columns:
        if column.casefold() == text.casefold():
            return column
    if "*" in known or any(columns_overlap(text, column) for column in columns):
        return text
    raise UnknownColumn(dataset, text, _nearest(text, columns, lambda name: [name]), columns)


def _splits(text: str) -> Iterator[tuple[str, str]]:
    """Each way to read the text as a namespace and a name. A path's outer slashes may differ."""
    for separator in islice(_SEPARATOR.finditer(text, 1), _MAX_SPLITS):
        namespace, name = text[: separator.start()], text[separator.end() :]
        for stem in (name, name.rstrip("/")):
            yield namespace, stem
            if separator[0] == "/":
                yield namespace, f"/{stem}"


def _folded(dataset: Dataset) -> Dataset:
    return Dataset(dataset.namespace.casefold(), dataset.name.casefold())


def _whole_name(dataset: Dataset) -> list[str]:
    return [f"{dataset.namespace}/{dataset.name.lstrip('/')}"]


def _short_names(dataset: Dataset) -> list[str]:
    """People often leave out the database or the folders."""
    return [dataset.name, re.split("[./]", dataset.name)[-1]]


def _nearest(text: str, items: Iterable[T], names_of: Callable[[T], list[str]]) -> list[T]:
    """The items most like the text, best first. Only those few are held in memory."""
    typed = text.casefold()
    matcher = SequenceMatcher(b=typed, autojunk=False)

    def likeness(name: str) -> float:
        matcher.set_seq1(name := name.casefold())
        if typed in name:
            return max(_MIN_LIKENESS, 2 * len(typed) / (len(typed) + len(name)))
        if matcher.real_quick_ratio() < _MIN_LIKENESS or matcher.quick_ratio() < _MIN_LIKENESS:
            return 0
        return matcher.ratio()

    scored = (
        (-score, order, item)
        for order, item in enumerate(items)
        if (score := max(map(likeness, names_of(item)))) >= _MIN_LIKENESS
    )
    return [item for _, _, item in nsmallest(NEAR_MATCHES, scored)]
