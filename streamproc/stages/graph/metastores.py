"""Which metastore Hive's records belong to, since they name none.

Their tables are stored under `hive://default`, and resolve to `hive.namespace` if that was ever
set, or else to the only metastore that events have named. Those only add up, so order cannot
matter.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from streamproc.model.claims import Claim
from streamproc.model.dataset_facts import DatasetFact
from streamproc.model.datasets import Dataset, Ref
from streamproc.model.messages import Claimed, GraphMessage, Linked, Touched, UsedAgain
from streamproc.naming.credentials import address_without_credentials
from streamproc.stages.graph.claim_index import stored_claims
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.graph.raw_names import RAW_NAMES
from streamproc.stages.graph.resolver import SYMLINKS
from streamproc.stages.graph.tables import DOWNSTREAM, EDGES
from streamproc.stages.remembered_settings import DEFAULT_HIVE
from streamproc.state.keys import text_key
from streamproc.state.tables import State, Table

HIVE = "hive://"
GLUE = "arn:aws:glue:"
"""Glue can be Hive's metastore too. It names tables in another way, so it is never joined."""

_MAX_NAMESPACES = 100

_NAMESPACES = Table("metastores", list[str], on_rebuild="clear")
"""One row: the namespaces of the metastores that events have named, and the default one if used."""


def metastore_of_hive(
    state: State, batch: Sequence[GraphMessage], configured: str, corrections: Corrections
) -> str | None:
    """Note a batch's metastores, and return the one that `hive://default` now joins, if any."""
    namespaces = _add_namespaces(state, batch)

    def aliased(namespace: str) -> str:
        return corrections.aliased(Dataset(namespace, "db.table")).namespace

    if DEFAULT_HIVE not in namespaces or aliased(DEFAULT_HIVE) != DEFAULT_HIVE:
        return None
    if configured != DEFAULT_HIVE:
        return configured if aliased(configured) != DEFAULT_HIVE else None
    others = {aliased(each) for each in namespaces if each != DEFAULT_HIVE}
    if len(others) != 1:
        return None
    (only,) = others
    return only if only.startswith(HIVE) and only != DEFAULT_HIVE else None


def _add_namespaces(state: State, batch: Sequence[GraphMessage]) -> list[str]:
    stored = state[_NAMESPACES].get(b"")
    found = _metastores_in(_refs_of_messages(batch))
    if stored is None and (found or _has_hive_edges(state)):
        # Once, for a state of an earlier format or a rebuilt one.
        found |= _metastores_in(_stored_refs(state))
    found.update(stored or ())
    namespaces = sorted(found, key=lambda each: (each != DEFAULT_HIVE, each))[:_MAX_NAMESPACES]
    if namespaces and namespaces != stored:
        state[_NAMESPACES].put(b"", namespaces)
    return namespaces


def _has_hive_edges(state: State) -> bool:
    prefix = text_key(DEFAULT_HIVE)
    return any(state.keys(EDGES, prefix)) or any(state.keys(DOWNSTREAM, prefix))


def _metastores_in(refs: Iterable[Ref]) -> set[str]:
    namespaces = {each.namespace for ref in refs for each in (ref.dataset, *ref.tables)}
    metastores = (each for each in namespaces if each.startswith((HIVE, GLUE)))
    return set(map(address_without_credentials, metastores))  # formats 1 and 2 stored some


def _refs_of_messages(batch: Sequence[GraphMessage]) -> Iterator[Ref]:
    for message in batch:
        if type(message) in (Touched, UsedAgain):  # nearly all, and they name nothing new
            continue
        if isinstance(message, Claimed):
            yield from _refs_of_claim(message.claim)
        elif isinstance(message, Linked):
            yield Ref(message.symlink.table)
        elif isinstance(message, DatasetFact):
            yield message.dataset


def _refs_of_claim(claim: Claim) -> Iterable[Ref]:
    return claim.target, *(each.source for each in claim.inputs)


def _stored_refs(state: State) -> Iterator[Ref]:
    yield from (Ref(symlink.table) for _, symlink in state[SYMLINKS].scan())
    yield from (name.ref for _, name in state[RAW_NAMES].scan())
    yield from chain.from_iterable(map(_refs_of_claim, stored_claims(state)))
