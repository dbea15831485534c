import pytest

from streamproc.runtime import venice_swap
from streamproc.runtime.venice_swap import OldTopic, RollbackDelay, decide_swap
from streamproc.stages.ingest.venice.signals import Swap
from tests.support.venice.sources import source

DRAINED = OldTopic("v1", 2)
RESIZED = OldTopic("v1", 3)
DELETED = OldTopic("v1", None)
EMPTIED = OldTopic("v1", 2, lost_records=True)

COUNT_CHANGED = "the partition count changed from 3 to 2"
WAS_DELETED = '"v1" was deleted'
LOST_RECORDS = '"v1" lost records that were not read'


@pytest.mark.parametrize(
    ("old_topics", "resync_because"),
    [
        ([DRAINED], None),
        ([DRAINED, DRAINED], None),
        ([RESIZED], COUNT_CHANGED),
        ([DELETED], WAS_DELETED),
        ([EMPTIED], LOST_RECORDS),
        ([OldTopic("v1", 3, lost_records=True)], LOST_RECORDS),
        ([OldTopic("v1", None, lost_records=True)], LOST_RECORDS),
        ([EMPTIED, DRAINED], LOST_RECORDS),
        ([EMPTIED, RESIZED], LOST_RECORDS),
        ([RESIZED, DELETED], WAS_DELETED),
    ],
)
def test_a_swap_forces_a_resync_unless_every_lane_can_continue(old_topics, resync_because):
    assert decide_swap(old_topics, "v2", 2) == Swap("v2", resync_because)


def test_a_lower_version_counts_once_it_has_held_for_a_minute(monkeypatch):
    delay = RollbackDelay(source(store="orders"))

    def believed(version, seconds):
        monkeypatch.setattr(venice_swap, "monotonic", lambda: seconds)
        delay.note(version)
        return delay.doubt(["orders_v1", "orders_v2"]) is None

    answers = [(1, 0), (1, 50), (2, 52), (1, 54), (1, 100), (1, 114), (3, 116)]
    expected = [False, False, True, False, False, True, True]
    assert [believed(*answer) for answer in answers] == expected
