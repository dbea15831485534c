"""What is done with a whole value, whichever envelope it came in."""

from functools import lru_cache

from msgspec.structs import replace

from streamproc.config.rules import matches, rewritten
from streamproc.config.settings import Config, Limits, Source, Sql
from streamproc.envelopes.headers import room_for_value
from streamproc.formats.parser import Parser
from streamproc.model.messages import JobsMessage
from streamproc.model.records import NO_LINEAGE, BadRecord, Headers, Incoming, Record
from streamproc.model.reports import Parsed, Report
from streamproc.model.times import MAX_CLOCK_SKEW_MS, is_plausible
from streamproc.stages.contract import Output
from streamproc.stages.ingest.outcomes import PROCESSED_OUTCOME, Outcome, Reason

_SURELY_SMALL_KEY_BYTES = 64 * 1024

# Each parser has a cache of reruns, which is too large to keep once for every lane.
shared_parser = lru_cache(maxsize=32)(Parser)


def parser_settings(config: Config, source: Source) -> tuple[str, Limits, Sql]:
    return (source.hive or config.hive).namespace, config.limits, config.sql


class ParsedRecord(Record, frozen=True, kw_only=True):
    """An event from a file, with what the intake's parser has already made of it."""

    parsed: Parsed


class Payloads:
    """Parses or forwards the whole values of one batch, by the settings of their source."""

    def __init__(
        self, config: Config, source: Source, output: Output[JobsMessage], now_ms: int
    ) -> None:
        self.source = source
        self.output = output
        self._limits = config.limits
        self._job_rewrites = config.jobs.rewrites
        self._replace_whole = config.jobs.replace_whole
        self._now_ms = now_ms
        self._expire_after = source.expire_after or config.expire_after
        self._parser = shared_parser(*parser_settings(config, source))

    def check_size(self, value: bytes | None) -> None:
        if value and len(value) > self._limits.event_bytes:
            limit = self._limits.event_bytes
            raise BadRecord(
                "too large", f"{len(value):,} bytes is over limits.event_bytes ({limit:,})"
            )

    def forward(
        self, record: Incoming, key: bytes | None, value: bytes | None, headers: Headers
    ) -> Outcome:
        """Queue a record for the source's records topic."""
        if len(key or b"") > _SURELY_SMALL_KEY_BYTES:
            room_for_value(key, headers)  # raises if the key leaves no room for a value
        topic = self.source.records_topic or ""
        self.output.forwarded.append(
            Record(topic, record.partition, record.offset, record.timestamp, key, value, headers)
        )
        return PROCESSED_OUTCOME

    def parse(self, value: bytes, ahead: Parsed | None = None) -> Parsed:
        """Parse a lineage event, check its time, and apply the rewrites of job names."""
        parsed = ahead or self._parser.parse(value)
        refuse_future(parsed, self._limits, self._now_ms)
        if self._expire_after and parsed.reports and not parsed.no_lineage:
            until_ms = self._now_ms - self._expire_after.ms
            if all(_ended_by(report, until_ms) for report in parsed.reports):
                parsed = replace(parsed, no_lineage="older than expire_after")
        # A retirement names its job as the rules have left it.
        if self._job_rewrites and not any(report.retires for report in parsed.reports):
            return replace(parsed, reports=tuple(map(self._with_job_rewritten, parsed.reports)))
        return parsed

    def _with_job_rewritten(self, report: Report) -> Report:
        namespace, name = rewritten(self._job_rewrites, report.job_namespace, report.job_name)
        return replace(report, job_namespace=namespace, job_name=name)

    def replaces_whole(self, report: Report) -> bool:
        """Whether `jobs.replace_whole` applies, so that the job's parts replace one another."""
        return any(matches(p, report.job_namespace, report.job_name) for p in self._replace_whole)

    def outcome(self, parsed: Parsed) -> Outcome:
        """Return the outcome of a parsed event, and count the reason if it has no lineage.

        Raises `BadRecord` if a part of it was not read, so pass its reports on first.
        """
        if parsed.unread:
            raise BadRecord(*parsed.unread)
        if parsed.no_lineage:
            self.output.notes[parsed.no_lineage] += 1
            return Outcome(NO_LINEAGE, Reason(parsed.no_lineage))
        return PROCESSED_OUTCOME


def _ended_by(report: Report, until_ms: int) -> bool:
    time_ms = (report.time_us or 0) // 1000
    return report.phase in ("complete", "whole") and is_plausible(time_ms) and time_ms <= until_ms


def refuse_future(parsed: Parsed, limits: Limits, now_ms: int) -> None:
    """Reject an event from further in the future than a time zone can explain."""
    ahead = limits.time_ahead
    for report in parsed.reports:
        if report.retires and (report.time_us or 0) > (now_ms + MAX_CLOCK_SKEW_MS) * 1000:
            raise BadRecord("time in the future", "the retirement would end runs that are to come")
        if report.time_us is not None and report.time_us > (now_ms + ahead.ms) * 1000:
            raise BadRecord(
                "time in the future",
                f"the event's time is more than limits.time_ahead ({ahead}) after the clock",
            )
