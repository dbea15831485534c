"""Pairs the inputs and outputs of a connector, which copies each table or topic by itself."""

import re
from collections import defaultdict
from collections.abc import Sequence

from streamproc.model.datasets import Dataset
from streamproc.naming.stores import Tables, scheme_of, store_of

_CONNECTOR = re.compile(r"debezium|kafka[_.-]?connect")
_OWN_TOPIC = re.compile(r"__debezium[-_]heartbeat\..*|[^.]+\.transaction")
_WORD = re.compile(r"[^\W_]+")
_MAX_WORDS = 16

Copies = list[tuple[list[Dataset], list[Dataset]]]
"""Sources, and the targets that each have all of them."""


def copies(engine: str, sources: Sequence[Dataset], targets: Sequence[Dataset]) -> Copies | None:
    """Each target with the sources that it is named after. None if the run is no connector's."""
    is_connector = bool(_CONNECTOR.match(engine))
    if not (is_connector or _may_capture_changes(sources, targets)):
        return None
    namesakes = _namesakes(sources, targets, qualified=not is_connector)
    paired = {source for each in namesakes.values() for source in each}
    unpaired = [source for source in sources if source not in paired]
    found: Copies = [(each, [target]) for target, each in namesakes.items()]
    if not is_connector:
        return None if unpaired or len(namesakes) < len(targets) else found

    prefixes = {target.name.partition(".")[0] for target in namesakes}
    schemas = {target.name.rpartition(".")[0] for target in namesakes} - {""}
    routed = [
        target
        for target in targets
        if target not in namesakes
        # Heartbeats, transactions and schema changes carry no table's rows.
        and not (
            _is_topic(target) and (_OWN_TOPIC.fullmatch(target.name) or target.name in prefixes)
        )
        # One that is named like the others is of a table that has not been reported.
        and (unpaired or target.name.rpartition(".")[0] not in schemas)
    ]
    return [*found, (unpaired or list(sources), routed)]


def _may_capture_changes(sources: Sequence[Dataset], targets: Sequence[Dataset]) -> bool:
    return (
        len(targets) > 1
        and all(map(_is_topic, targets))
        and all(isinstance(store_of(each.namespace), Tables) for each in sources)
    )


def _is_topic(dataset: Dataset) -> bool:
    return scheme_of(dataset.namespace) == "kafka"


def _namesakes(
    sources: Sequence[Dataset], targets: Sequence[Dataset], *, qualified: bool
) -> dict[Dataset, list[Dataset]]:
    """By target, the sources whose names share the longest ending with its own.

    That must be at least the source's last part, or if `qualified`, its schema too.
    """
    by_ending: dict[tuple[str, ...], list[Dataset]] = defaultdict(list)
    for source in sources:
        words = _words(source.name)
        least = len(_words(".".join(source.name.split(".")[-2 if qualified else -1 :])))
        for length in range(max(least, 1), len(words) + 1):
            by_ending[words[-length:]].append(source)
    found = {}
    for target in targets:
        words = _words(target.name)
        endings = (words[start:] for start in range(len(words)))
        if longest := next((each for each in endings if each in by_ending), None):
            found[target] = by_ending[longest]
    return found


def _words(name: str) -> tuple[str, ...]:
    """Connectors change case, and put `_` for a character that the other side forbids."""
    return tuple(_WORD.findall(name.casefold())[-_MAX_WORDS:])
