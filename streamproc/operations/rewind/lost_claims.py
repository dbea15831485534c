"""Which claims' input is known to be gone, so that the plan of a rebuild can say so."""

import os
from collections import Counter
from functools import cache

from streamproc.config.settings import Config
from streamproc.model.lanes import source_id_of
from streamproc.model.records import FILE_PARTITION
from streamproc.operations.rewind.inputs import LaneInput
from streamproc.stages.graph.claim_reader import INDEXED_CLAIMS
from streamproc.state.tables import State


def lost_claims(config: Config, graph: State, inputs: list[LaneInput]) -> Counter[str]:
    """Count, by cause, the claims whose record or file could not be read again."""
    places = {(each.topic, each.partition): each for each in inputs}
    whole_stores = stores_read_whole(config, inputs)
    is_file = cache(os.path.isfile)
    causes: Counter[str] = Counter()
    for _, claim in graph[INDEXED_CLAIMS].scan():
        origin = claim.run_info.origin
        place = places.get((origin.topic, origin.partition))
        if origin.partition == FILE_PARTITION:
            if not is_file(origin.topic):
                causes[f"{origin.topic} is not a file here"] += 1
        elif claim.run_info.source in whole_stores:
            continue
        elif place is None:
            causes[f'"{origin.topic}" came from a dump, is gone, or is no longer read'] += 1
        elif place.recreated or origin.offset >= place.span.stop:
            causes[f"{place} was recreated"] += 1
        elif origin.offset < place.span.start:
            causes[f"{place} now starts at {place.span.start}"] += 1
    return causes


def stores_read_whole(config: Config, inputs: list[LaneInput]) -> set[str]:
    """The ids of the Venice sources of which a rebuild reads every key that still exists."""
    return {
        s.id for s in config.sources if s.envelope == "venice" and _has_whole_version(s.id, inputs)
    }


def _has_whole_version(source_id: str, inputs: list[LaneInput]) -> bool:
    """Say whether a store's version can be read from its start, and so replaces earlier ones."""
    own = [each for each in inputs if source_id_of(each.lane) == source_id]
    return bool(own) and all(each.span.start == 0 and not each.recreated for each in own)
