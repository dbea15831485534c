"""How runs rank. Of a job's runs that claim one target, the one of the highest rank wins.

A rank is bytes that sort by event time, and then by run id. Nothing in it depends on arrival, so
any order of events gives the same winner. A run ranks by its latest event that did not fail, and
not by its start: of two runs that overlap, the one that ends later is the last to write the target.

An upsert is the exception: it brings its own rank from ingest.
"""

from streamproc.model.messages import Admitted, RunInfo
from streamproc.model.reports import Report
from streamproc.state.keys import number_key, text_key

NO_TIME = -(2**63)
"""The time of an event that has none, which ranks it below all others."""


def run_info_of(message: Admitted) -> RunInfo:
    """The event's run, ranked as if this were its latest event."""
    report = message.report
    rank = number_key(NO_TIME if report.time_us is None else report.time_us)
    rank += text_key(report.run_id)
    if report.phase == "whole":
        # Single-event runs may share both time and id, or lack them.
        rank += report.facts.digest
    return RunInfo(
        rank,
        report.run_id,
        report.time_us,
        message.origin,
        message.source,
        ongoing=is_ongoing(report),
        run_context=report.run_context,
    )


def is_ongoing(report: Report) -> bool:
    return report.streaming and report.phase != "complete"
