"""A sink's modes, and the stored flags that encode them."""

import pytest

from streamproc.sinks.delivery.lifecycle import Mode, mode_of, transition
from streamproc.stages.graph.sink_tables import SinkProgress


@pytest.mark.parametrize(
    ("events", "mode"),
    [
        ([], Mode.ACTIVE),
        (["repair", "repair"], Mode.REPAIRING),
        (["repair", "orphans searched"], Mode.ACTIVE),
        (["repair", "withdraw"], Mode.WITHDRAWING),
        (["withdraw", "orphans searched"], Mode.WITHDRAWN),
        (["withdraw", "orphans searched", "repair"], Mode.WITHDRAWING),
        (["withdraw", "resume", "orphans searched"], Mode.ACTIVE),
    ],
)
def test_events_lead_to_a_mode(events, mode):
    progress = SinkProgress()
    for event in events:
        transition(progress, event)
    assert mode_of(progress) is mode
    assert progress.withdrawn == (mode in (Mode.WITHDRAWING, Mode.WITHDRAWN))
