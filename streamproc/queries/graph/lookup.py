"""The answer of a query that starts from a name, which may match no dataset or several."""

from itertools import islice
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct, field

from streamproc.model.datasets import Dataset
from streamproc.queries.endpoint import ApiError
from streamproc.queries.graph.search import (
    AmbiguousDataset,
    UnknownColumn,
    UnknownDataset,
    find_column,
    find_dataset,
)
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.view import GraphView, Unsettled
from streamproc.queries.responses import DatasetJson

T = TypeVar("T")

NO_MATCH = {404: "No such dataset or column. See `near`.", 409: "Ambiguous. See `choices`."}
"""The `errors` of an endpoint that calls `found_or_api_error`."""


class Suggestion(Struct, frozen=True):
    """A dataset that the user may have meant."""

    dataset: Dataset
    needs_namespace: bool
    """Whether its name alone is ambiguous."""


class NotFound(Struct):
    """Why a name gave no node. This is a value and not an exception, so that it can be sent."""

    kind: Literal["ambiguous", "dataset", "column"]
    message: str
    datasets: list[Suggestion] = field(default_factory=list)
    near_columns: list[str] = field(default_factory=list)
    known_columns: list[str] = field(default_factory=list)

    @property
    def remedy(self) -> str:
        """What tells the choices of an ambiguous name apart."""
        is_one_name = len({each.dataset.name.casefold() for each in self.datasets}) == 1
        return "a namespace" if is_one_name else "more of its name"


class Lookup(Struct, Generic[T], kw_only=True):
    """What a query found, or else why it found nothing. Exactly one of the two is set."""

    found: T | None = None
    not_found: NotFound | None = None
    unsettled: Unsettled | None
    lost_until_ms: int | None = None
    """As in `GraphView`."""


class NoMatch(ApiError):
    """It keeps the lookup, from which a command words its own suggestions."""

    def __init__(self, lookup: Lookup[Any], status: int, message: str, **details: object) -> None:
        super().__init__(status, message, **details)
        self.lookup = lookup


def find_node(
    graph: GraphView,
    text: str,
    namespace: str | None,
    column: str | None = None,
    *,
    by_suffix: bool = True,
) -> Node | NotFound:
    """Find the dataset, or the column of it, that a user named.

    Pass `by_suffix=False` for a name from a file, whose meaning nobody is there to confirm.
    """
    try:
        dataset = find_dataset(graph, text, namespace, by_suffix=by_suffix)
        return Node(dataset, column and find_column(graph, dataset, column))
    except AmbiguousDataset as error:
        is_one_name = len({each.name.casefold() for each in error.choices}) == 1
        choices = [Suggestion(d, is_one_name or _shares_name(graph, d)) for d in error.choices]
        return NotFound("ambiguous", str(error), choices)
    except UnknownDataset as error:
        near = [Suggestion(each, needs_namespace=_shares_name(graph, each)) for each in error.near]
        return NotFound("dataset", str(error), near)
    except UnknownColumn as error:
        return NotFound("column", str(error), near_columns=error.near, known_columns=error.known)


def _shares_name(graph: GraphView, dataset: Dataset) -> bool:
    return len(list(islice(graph.known().datasets_named(dataset.name), 2))) > 1


def found_or_api_error(lookup: Lookup[T]) -> T:
    """Return what was found, or end the request with 404 or 409 and the suggestions."""
    if lookup.found is not None:
        return lookup.found
    miss = lookup.not_found
    assert miss is not None
    datasets = [DatasetJson.of(each.dataset) for each in miss.datasets]
    if miss.kind == "ambiguous":
        raise NoMatch(lookup, 409, f"{miss.message}; give {miss.remedy}", choices=datasets)
    if miss.kind == "column":
        raise NoMatch(lookup, 404, miss.message, near=miss.near_columns, columns=miss.known_columns)
    raise NoMatch(lookup, 404, miss.message, near=datasets)
