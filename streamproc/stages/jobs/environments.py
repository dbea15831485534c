"""Keeps apart the runs of one job name in several environments."""

from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from streamproc.model.claims import IN_ENVIRONMENT, Claim, Target
from streamproc.model.datasets import Dataset
from streamproc.model.reports import Facts
from streamproc.model.times import DAY_MS
from streamproc.naming.environments import (
    environment_of,
    foreign_environment,
    name_in_any_environment,
    qualifiers_of,
    table_environment,
)

_MAX_READS_KEPT = 8
_IN_USE_MS = 35 * DAY_MS


def in_environment(target: Target, claim: Claim) -> Target:
    """Give staging its own slot on a target that it shares with production, such as a file."""
    environment = foreign_environment(target.dataset, (i.source.dataset for i in claim.inputs))
    if not environment or target.is_note:
        return target
    return replace(target, part=IN_ENVIRONMENT + environment)


def environment_of_slot(target: Target) -> str:
    return target.part.partition(IN_ENVIRONMENT)[2] or table_environment(target.dataset)


def some_reads(facts: Facts) -> tuple[Dataset, ...]:
    return tuple(sorted({each.dataset for each in facts.mentions if each.read})[:_MAX_READS_KEPT])


class Counterparts:
    """The datasets of one name that separate runs of a job write, as in staging and production."""

    def __init__(self) -> None:
        self._written_ms: dict[str, dict[Dataset, int]] = defaultdict(dict)

    def add(self, dataset: Dataset, time_ms: int) -> None:
        self._written_ms[name_in_any_environment(dataset)][dataset] = time_ms

    def meant_by(self, last: Dataset, reads: Collection[Dataset], time_ms: int) -> list[Dataset]:
        """Which a run with these reads may have been about to write, in place of the last one."""
        times = self._written_ms[name_in_any_environment(last)]
        found = [last] + [
            other
            for other, written_ms in times.items()
            if written_ms != times.get(last) and written_ms > time_ms - _IN_USE_MS
        ]
        if on_server := [d for d in found if any(r.namespace == d.namespace for r in reads)]:
            schemas = {(each.namespace, qualifiers_of(each)) for each in reads}
            own = [each for each in on_server if (each.namespace, qualifiers_of(each)) in schemas]
            return own if len(own) == 1 else on_server
        return [each for each in found if not any(_is_elsewhere(r, each) for r in reads)]


def _is_elsewhere(read: Dataset, target: Dataset) -> bool:
    """Whether a read is on another environment's server of the target's kind."""
    is_same_kind = read.namespace.partition(":")[0] == target.namespace.partition(":")[0]
    is_alike = is_same_kind and qualifiers_of(read) == qualifiers_of(target) != ""
    return is_alike and environment_of(read.namespace) != environment_of(target.namespace)
