"""Finds out from its keys whether a view is partitioned by key.

A view's partitioner may look at the value. A key then moves between partitions, and lanes can
forward its writes in the wrong order. Neither the topic nor the router names the partitioner. But
under Venice's default one, the partition count divides every key's hash less its partition, which
is next to impossible by chance. Until a lane has seen that, its records go through the jobs stage,
which orders them.
"""

from math import gcd

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.envelopes.headers import EPOCH
from streamproc.envelopes.venice.partitioner import key_hash
from streamproc.model.messages import JobsMessage, Ranked
from streamproc.model.records import Record
from streamproc.stages.contract import Output
from streamproc.state.keys import text_key
from streamproc.state.tables import State, Table

_KEYS_FOR_PROOF = 24


class _Placement(Struct, array_like=True):
    """What the keys of a lane have shown. Keys are kept as their hashes."""

    topic: str = ""
    """Where the sample was begun."""
    sample: list[bytes] = field(default_factory=list)
    count: int = 0
    """The view's partition count, once the sample is complete."""
    keys_move: bool = False
    """It is never unset, since a record that is sent directly could overtake a ranked one."""
    ranked: set[bytes] = field(default_factory=set)
    """The few keys that were ranked before the proof. For the same reason, they stay so."""


_PLACEMENT = Table("venice-placement", _Placement, on_rebuild="clear")


class KeyPlacement:
    """Decides, at the end of a batch, which of a view's forwarded records need to be ranked."""

    def __init__(self, source_id: str, state: State, output: Output[JobsMessage]) -> None:
        self._claimant = text_key("records", source_id, "")
        self._rows = state[_PLACEMENT]
        self._known = self._rows.get(b"") or _Placement()
        self._output = output
        self._in_doubt: dict[int, tuple[Record, bytes, bytes]] = {}
        """By the `id` of a forwarded record: itself, its key's hash and its rank."""
        self._keys_in_doubt = set(self._known.ranked)

    @property
    def proven_count(self) -> int:
        """The view's partition count, once its keys are known to be placed by it. Else 0."""
        return self._known.count

    def keys_in_doubt(self) -> set[bytes]:
        """The hashes of the keys that are or may be ranked. No later record may overtake theirs."""
        return self._keys_in_doubt

    def add(self, topic: str, key: bytes, rank: bytes) -> None:
        """Take note of the record that was forwarded last."""
        known, record, hashed = self._known, self._output.forwarded[-1], key_hash(key)
        if known.count and int.from_bytes(hashed) % known.count == record.partition:
            if hashed not in self._keys_in_doubt:
                return
        elif not known.keys_move:
            self._add_to_sample(topic, hashed, record.partition)
        self._in_doubt[id(record)] = record, hashed, rank
        self._keys_in_doubt.add(hashed)

    def finish(self) -> None:
        """Take the records that need it out of those to forward, and send them to be ranked."""
        if not self._in_doubt:
            return
        known, direct = self._known, []
        for record in self._output.forwarded:
            _, hashed, rank = self._in_doubt.get(id(record), (record, b"", b""))
            if not hashed or (known.count and hashed not in known.ranked):
                direct.append(record)
                continue
            if not known.keys_move and hashed not in known.ranked:
                known.ranked.add(hashed)
                self._rows.put(b"", known)
            self._output.messages.append(Ranked(self._claimant, rank, _in_own_epoch(record)))
        self._output.forwarded[:] = direct

    def _add_to_sample(self, topic: str, hashed: bytes, partition: int) -> None:
        known = self._known
        if hashed in known.sample and not known.count:
            return
        count = _common_count([*known.sample, hashed], partition)
        if not count and topic != known.topic:  # a new version may have another partition count
            known.sample = []
            count = _common_count([hashed], partition)
        if not known.sample:
            known.topic = topic
        known.sample.append(hashed)
        known.count = count if len(known.sample) >= _KEYS_FOR_PROOF and count < 2**31 else 0
        if not count:
            self._known = _Placement(keys_move=True)
        self._rows.put(b"", self._known)


def _common_count(hashes: list[bytes], partition: int) -> int:
    """The greatest partition count that puts all these keys in the partition, or 0 for none.

    A count of 1 fits any keys, and so proves nothing.
    """
    count = gcd(*(int.from_bytes(each) - partition for each in hashes))
    return count if count > max(partition, 1) else 0


def _in_own_epoch(record: Record) -> Record:
    """Positions ascend among ranked records, and among direct ones, but not across both."""
    if not record.headers:
        return record
    headers = [(n, (v or b"") + b".ranked" if n == EPOCH else v) for n, v in record.headers]
    return replace(record, headers=tuple(headers))
