"""Each kind of damage to a correct output is found, and each wait is counted."""

import json
from types import SimpleNamespace

import pytest

from tests.support.fleet_events import event, position
from tests.system.chaos.checker import check_edges, check_records
from tests.system.chaos.stopwatch import Stopwatch


def record(offset, value=b"ab", partition=0, chunk_index=None):
    headers = position(0, offset)
    if chunk_index is not None:
        headers += [
            ("sp-chunk-id", b"c"),
            ("sp-chunk-index", chunk_index),
            ("sp-chunk-count", b"2"),
        ]
    return SimpleNamespace(key=b"k", value=value, headers=headers, partition=partition)


@pytest.mark.parametrize(
    ("forwarded", "kinds"),
    [
        ([record(1), record(2)], []),
        ([record(1)], ["lost"]),
        ([record(1), record(2), record(1)], ["duplicated"]),
        ([record(2), record(1)], ["misordered"]),
        ([record(1), record(2, partition=1)], ["misordered"]),
        ([record(1), record(2, b"b")], ["wrong", "lost"]),
        ([record(1), record(2), record(3)], ["wrong"]),
    ],
)
def test_damaged_records(forwarded, kinds):
    stored = [
        record(1),
        record(2, b"a", chunk_index=b"0"),
        record(1),
        record(2, b"b", chunk_index=b"1"),
    ]
    assert [finding.kind for finding in check_records(stored, forwarded)] == kinds


def change(source, version, op):
    live = op != "remove"
    fields = {
        "op": op,
        "version": version,
        "source": {"name": source},
        "target": {"name": "t"},
        "columns": [{"source": "id", "target": "id"}] if live else [],
        "jobs": [{"name": "job"}] if live else [],
    }
    return SimpleNamespace(value=json.dumps(fields))


OLD, GONE, NEW = change("old", 1, "add"), change("old", 2, "remove"), change("new", 1, "add")


@pytest.mark.parametrize(
    ("changes", "kinds"),
    [
        ([OLD, GONE, NEW], []),
        ([NEW], []),  # both runs fell into one batch
        ([GONE, NEW], ["lost"]),
        ([OLD, GONE], ["lost"]),
        ([OLD, NEW], ["wrong"]),
        ([OLD, GONE, NEW, NEW], ["duplicated"]),
        ([NEW, change("new", 2, "update")], ["duplicated"]),
        ([change("new", 1, "update")], ["wrong"]),
    ],
)
def test_damaged_edge_changes(changes, kinds):
    events = [event("job", ["new"], "t", second=2), event("job", ["old"], "t", second=1)]
    stored = [SimpleNamespace(value=value) for value in events]
    assert [finding.kind for finding in check_edges(stored, changes)] == kinds


def test_a_wait_counts_from_before_the_fault_and_also_if_it_never_ends():
    watch = Stopwatch(clock=iter([0, 1, 12, 30]).__next__)
    for name in ("early", "never"):
        watch.sent(name)
    watch.begin("kill")
    watch.arrived("early")
    watch.arrived("early")
    assert watch.is_past(0.5)
    assert not watch.is_past(1)
    assert (watch.worst("kill"), watch.worst("sigterm")) == (12, None)
    watch.give_up()
    assert watch.worst("kill") == 29
