"""Finds the dataset or the column that a person means by what they typed."""

import re
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from heapq import merge, nlargest
from itertools import islice
from operator import itemgetter
from typing import TypeVar

from more_itertools import unique_justseen

from streamproc.model.datasets import Dataset, columns_overlap
from streamproc.naming.canonical import normalize
from streamproc.naming.credentials import without_credentials
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.graph.tables import node_key

T = TypeVar("T")

_MAX_NEAR_MATCHES = 5
_MIN_SIMILARITY = 0.7
_MAX_CHOICES = 1_000
_MAX_SPLITS = 32
_MAX_NAMESPACES = 1_000
_SEPARATOR = re.compile("://|[/: ]")


class UnknownDataset(LookupError):
    """No dataset matches. `near` has those with a similar name."""

    def __init__(self, text: str, near: list[Dataset], ignored_by: str = "") -> None:
        why = f", as {ignored_by} keeps it out" if ignored_by else ""
        super().__init__(f'no dataset "{text}" is in the graph{why}')
        self.near = near


class OutsideScope(UnknownDataset):
    """Only datasets outside the scope match."""

    def __init__(self, text: str, scope: str) -> None:
        super().__init__(text, [])
        self.args = (f'no dataset "{text}" is in the scope {scope}',)


class AmbiguousDataset(LookupError):
    """Several datasets match equally well."""

    def __init__(self, text: str, choices: list[Dataset]) -> None:
        more = " or more" if len(choices) == _MAX_CHOICES else ""
        super().__init__(f'"{text}" names {len(choices):,}{more} datasets')
        self.choices = choices


class UnknownColumn(LookupError):
    """No column matches. `near` has the similar ones, and `known` all the dataset's columns."""

    def __init__(self, dataset: Dataset, column: str, near: list[str], known: list[str]) -> None:
        super().__init__(f'no lineage names a column "{column}" of {dataset.name}')
        self.near = near
        self.known = known


def find_dataset(
    graph: GraphView, text: str, namespace: str | None = None, *, by_suffix: bool = True
) -> Dataset:
    """Find a dataset by its name, or by a namespace and a name in one, such as "s3://bucket/path".

    Any raw name that resolves to a dataset finds it. A match in another case comes after those,
    and last of all a name that ends so, after a dot or a slash.
    """
    rules, dataset = Corrections(graph.rules()), Dataset(namespace or "", text)
    ignored_by = rules.why_ignored(dataset) if rules.ignores(dataset) else ""
    known = graph.known()
    whole = known.unscoped

    def listed(datasets: Iterable[Dataset]) -> Iterator[Dataset]:
        return (each for each in datasets if graph.has(each) or not rules.ignores(each))

    def readings() -> Iterator[set[Dataset]]:
        is_exact = False
        both = zip(_matches(graph, text, namespace), _matches(known, text, namespace), strict=True)
        for linked, named in both:
            yield linked or set(listed(named))
            is_exact |= bool(named)  # an ignored table's name does not mean another table
        if whole is not known and not is_exact and any(_matches(whole, text, namespace)):
            raise OutsideScope(without_credentials(text), graph.scope.name)
        if by_suffix and not (is_exact or ignored_by):
            yield set(islice(listed(_ending_with(graph, text, namespace)), _MAX_CHOICES))

    for found in readings():
        if len(found) > 1:
            raise AmbiguousDataset(without_credentials(text), sorted(found))
        if found:
            return found.pop()
    if by_suffix and whole is not known and any(_ending_with(whole, text, namespace)):
        raise OutsideScope(without_credentials(text), graph.scope.name)
    text = without_credentials(text)
    near = _nearest(text, _all_datasets(graph), _full_names if "://" in text else _short_names)
    near = list(listed(near))
    typed = f"{without_credentials(namespace)} {text}" if namespace else text
    raise UnknownDataset(typed, near, ignored_by)


def datasets_called(graph: GraphView, text: str) -> set[Dataset]:
    """Those whose name, or raw name, is exactly the text."""
    return next(filter(None, islice(_matches(graph, text, None), 2)), set())


def _all_datasets(graph: GraphView) -> Iterator[Dataset]:
    """A view of the past may have names that are no longer known."""
    views = dict.fromkeys([graph, graph.known()])
    return unique_justseen(merge(*(view.datasets() for view in views), key=node_key))


def _ending_with(graph: GraphView, text: str, namespace: str | None) -> Iterator[Dataset]:
    suffix = text.casefold().rstrip("/")
    endings = (suffix,) if suffix.startswith("/") else (f".{suffix}", f"/{suffix}")
    namespaces = {namespace, normalize(namespace, text).namespace} if namespace else None
    for dataset in _all_datasets(graph) if suffix else ():
        is_there = namespaces is None or dataset.namespace in namespaces
        if is_there and dataset.name.casefold().endswith(endings):
            yield dataset


def _matches(graph: GraphView, text: str, namespace: str | None) -> Iterator[set[Dataset]]:
    """Yield the datasets for each way to read the text, the most literal way first."""
    raw = {(namespace, text)} if namespace else set(_splits(text))
    canonical = {normalize(*pair) for pair in raw}
    qualified = {Dataset(*pair) for pair in raw} | canonical
    names = {dataset.name for dataset in qualified} | {text}
    candidates = {dataset for name in names for dataset in graph.datasets_named(name)}

    # As typed.
    yield {
        each for each in candidates if each in qualified or (not namespace and each.name == text)
    }
    # Through symlinks and naming rules.
    yield _nodes_of(graph, canonical)
    # In another case.
    folded = {_casefold(each) for each in qualified}
    yield {
        each
        for each in candidates
        if _casefold(each) in folded or (not namespace and each.name.casefold() == text.casefold())
    }
    # As a bare name, resolved in each namespace.
    if not namespace and "://" not in text:
        yield _nodes_of(graph, {normalize(each, text) for each in _likely_namespaces(graph)})


def _nodes_of(graph: GraphView, names: set[Dataset]) -> set[Dataset]:
    """Resolve names to nodes. An ambiguous path that is no node itself gives each of its tables."""
    nodes = set(filter(graph.has, map(graph.node_of, names)))
    return nodes or {table for path in names for table in graph.tables_at(path) if graph.has(table)}


def _likely_namespaces(graph: GraphView) -> Iterator[str]:
    """Where a bare name may be from. A rule can leave a namespace with no dataset of its own."""
    rules = graph.rules()
    yield from islice(graph.namespaces(), _MAX_NAMESPACES)
    yield from rules.aliases
    yield from (rewrite.namespace for rewrite in rules.rewrites)
    if rules.mounts:
        yield "dbfs"


def find_column(graph: GraphView, dataset: Dataset, text: str) -> str:
    """Find a column of a dataset, in any case, or a field of a struct column.

    If no column of the dataset is known, there is nothing to check against, and `text` is taken.
    """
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


def _casefold(dataset: Dataset) -> Dataset:
    return Dataset(dataset.namespace.casefold(), dataset.name.casefold())


def full_name(dataset: Dataset) -> str:
    """Return a dataset's namespace and name as one text, which `find_dataset` accepts."""
    return f"{dataset.namespace}/{dataset.name.lstrip('/')}"


def _full_names(dataset: Dataset) -> list[str]:
    return [full_name(dataset)]


def _short_names(dataset: Dataset) -> list[str]:
    """People often leave out the database or the folders."""
    return [dataset.name, re.split("[./]", dataset.name)[-1]]


def _nearest(text: str, items: Iterable[T], names_of: Callable[[T], list[str]]) -> list[T]:
    """The items most like the text, best first. Only those few are held in memory."""
    typed = text.casefold()
    matcher = SequenceMatcher(b=typed, autojunk=False)

    def similarity(name: str) -> float:
        name = name.casefold()
        matcher.set_seq1(name)
        if typed in name:
            return max(_MIN_SIMILARITY, 2 * len(typed) / (len(typed) + len(name)))
        if matcher.real_quick_ratio() < _MIN_SIMILARITY or matcher.quick_ratio() < _MIN_SIMILARITY:
            return 0
        return matcher.ratio()

    scored = ((max(map(similarity, names_of(item))), item) for item in items)
    similar = (pair for pair in scored if pair[0] >= _MIN_SIMILARITY)
    return [item for _, item in nlargest(_MAX_NEAR_MATCHES, similar, key=itemgetter(0))]
