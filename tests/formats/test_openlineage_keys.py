"""An event whose lineage is under a wrong key is rejected, rather than read as having none."""

import pytest

from streamproc.model.records import BadRecord
from tests.support.events import run_event
from tests.support.parsing import report


@pytest.mark.parametrize(
    ("key", "wrong"),
    [
        *(("inputs", wrong) for wrong in ("Inputs", "input", "INPUTS ", "inptus", "sources")),
        *(("outputs", wrong) for wrong in ("Output", "ouputs", "outputDatasets")),
        ("eventType", "event_type"),
        ("run", "Run"),
    ],
)
@pytest.mark.parametrize("keeps_an_empty_list", [False, True])
def test_a_misspelt_key_rejects_the_event(key, wrong, keeps_an_empty_list):
    event = run_event(["db.a"], ["db.b"])
    event[wrong] = event.pop(key)
    if keeps_an_empty_list and key.endswith("puts"):
        event[key] = []
    with pytest.raises(BadRecord, match=f"unknown field .*`{key}`"):
        report(event)


def test_keys_that_a_producer_or_a_log_shipper_adds_are_skipped():
    event = run_event(["db.a"], [])
    added = {"@timestamp": "x", "tags": ["a"], "output": None, "input": {"type": "log"}, "id": 1}
    assert report(event | added) == report(event)
