"""A list that keeps only its first items, so that a status stays small whatever the state."""

from collections.abc import Iterable
from itertools import islice
from typing import Generic, TypeVar

from msgspec import Struct, field

T = TypeVar("T")

MAX_LISTED = 20


class Truncated(Struct, Generic[T]):
    """The first `MAX_LISTED` items of a list, and the length of the whole."""

    first: list[T] = field(default_factory=list)
    count: int = 0

    @property
    def omitted(self) -> int:
        return self.count - len(self.first)

    def extend(self, other: "Truncated[T]") -> None:
        """Append another list, including the items that it only counted."""
        self.first = [*self.first, *other.first][:MAX_LISTED]
        self.count += other.count


def truncate(items: Iterable[T]) -> Truncated[T]:
    """Keep the first items, and count the others without keeping them."""
    rest = iter(items)
    first = list(islice(rest, MAX_LISTED))
    return Truncated(first, len(first) + sum(1 for _ in rest))
