"""Input that has not reached the graph, which no query of the graph lane can see.

A question asks its `Deployment` for the backlog before it reads the graph, and for the dead
letters after.
"""

from msgspec import Struct, field

from streamproc.model.datasets import Dataset

BACKLOG_PATH = "/api/v1/ask/backlog"
NAMING_PATH = "/api/v1/ask/dead-letters"


class NamingDeadLetters(Struct):
    """For each of some datasets, how many dead letters name it."""

    counts: list[int]
    unread: list[str] = field(default_factory=list)
    """Why some dead letters could not be read, which may name any dataset."""
    searched: int = 0
    """How many dead letters were searched."""

    def reasons(self, datasets: list[Dataset]) -> dict[Dataset, str]:
        """Given the datasets that were asked about, a reason for doubt for each that is named."""
        pairs = zip(datasets, self.counts, strict=True)
        return {dataset: _named_by_letters(dataset, count) for dataset, count in pairs if count}


def _named_by_letters(dataset: Dataset, count: int) -> str:
    letters = "1 dead letter names" if count == 1 else f"{count:,} dead letters name"
    return f"{letters} {dataset.name}; see `streamproc dead-letters`, and replay or purge them"
