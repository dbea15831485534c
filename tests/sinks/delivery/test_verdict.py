"""The verdict on one target of a round."""

import pytest

from streamproc.model.datasets import Dataset
from streamproc.sinks import Faulted, Forbidden, Refused, TargetLineage, Write
from streamproc.sinks.delivery.plan import PlannedWrite
from streamproc.sinks.delivery.sender import SendResult
from streamproc.sinks.delivery.target import TargetState
from streamproc.sinks.delivery.verdict import Judge, TargetAttempt, TargetVerdict
from streamproc.stages.graph.sink_tables import PendingTarget, RefusedTarget, SentItem

TARGET = Dataset("hive://metastore", "db.t")


def attempt(*keys, refusal=None, **fields):
    state = TargetState(TargetLineage(TARGET, ()), {}, refusal, [])
    writes = [PlannedWrite(Write(key, {}), key.encode(), SentItem(None), None) for key in keys]
    return TargetAttempt(PendingTarget(TARGET), state, writes, **fields)


@pytest.mark.parametrize(
    ("tried", "result", "verdict"),
    [
        (attempt(), SendResult(), TargetVerdict.DELIVERED),
        (attempt("a"), SendResult({"a"}), TargetVerdict.DELIVERED),
        (attempt(held_edges=1), SendResult(), TargetVerdict.HELD),
        (attempt("a", "b"), SendResult(failed={"a": Refused()}), TargetVerdict.RETRY),
        (attempt("a", "b"), SendResult({"b"}, {"a": Refused()}), TargetVerdict.REFUSED),
        (attempt(lookup_error=Refused()), SendResult(), TargetVerdict.REFUSED),
        (attempt("a"), SendResult(failed={"a": Forbidden()}), TargetVerdict.RETRY),
        (attempt("a"), SendResult({"another's"}, {"a": Forbidden()}), TargetVerdict.REFUSED),
    ],
)
def test_a_first_round(tried, result, verdict):
    assert Judge().judge(tried, result) is verdict


def test_a_target_is_refused_in_the_third_round_that_it_faults():
    judge, faulted = Judge(), SendResult(failed={"a": Faulted()})
    verdicts = [judge.judge(attempt("a"), faulted) for _ in range(4)]
    assert verdicts == [
        TargetVerdict.RETRY,
        TargetVerdict.RETRY,
        TargetVerdict.REFUSED,
        TargetVerdict.RETRY,
    ]


@pytest.mark.parametrize("error", [Faulted(), Forbidden()])
def test_a_target_that_was_refused_before_gets_no_more_tries(error):
    tried = attempt("a", refusal=RefusedTarget(TARGET, "", 0, ()))
    assert Judge().judge(tried, SendResult(failed={"a": error})) is TargetVerdict.REFUSED
