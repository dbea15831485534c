"""Finds an event's format, and turns every way that reading it can fail into a BadRecord."""

import msgspec
from msgspec import msgpack
from msgspec.structs import replace

from streamproc.config.settings import Limits, Sql
from streamproc.formats.format import Context, EventReader, Format
from streamproc.formats.json_text import checked_text, with_keys
from streamproc.formats.registry import BUILT_IN, all_formats
from streamproc.formats.reruns import KnownEvents, RerunReader
from streamproc.model.errors import decoding_fault, type_and_place
from streamproc.model.records import BadRecord
from streamproc.model.reports import Parsed, Partition, Report
from streamproc.naming.credentials import partition_without_credentials

_INT64 = range(-(2**63), 2**63)
_KNOWN_BYTES = 80 * 2**20
_OPENING_BYTES = 8
_MAX_OPENINGS = 256


class Parser:
    """Reads events of every format with one source's settings. Reuse it, as it has caches."""

    def __init__(self, hive_namespace: str, limits: Limits, sql: Sql | None = None) -> None:
        self._context = Context(hive_namespace, limits, sql or Sql())
        self._readers: dict[int, EventReader] = {}
        self._known = KnownEvents(_KNOWN_BYTES)
        self._by_opening: dict[bytes, RerunReader] = {}
        """The reader of the last event that began so. Trying it first saves finding the format."""
        self._max_depth = limits.json_depth
        self._short_name = limits.name_bytes // 4

    def parse(self, value: bytes) -> Parsed:
        """Read one event of any format. Whatever the bytes, this raises only BadRecord."""
        try:
            value = checked_text(value, self._max_depth)
            likely = self._by_opening.get(value[:_OPENING_BYTES])
            parsed = (likely and self._read_rerun(likely, value)) or self._read(value, likely)
        except msgspec.ValidationError as error:
            raise BadRecord("invalid event", decoding_fault(error)) from None
        except msgspec.DecodeError as error:
            cause = "invalid UTF-8" if "UTF-8" in str(error) else "invalid JSON"
            raise BadRecord(cause, decoding_fault(error)) from None
        except UnicodeDecodeError as error:
            raise BadRecord("invalid UTF-8", f"the event is not UTF-8: {error.reason}") from None
        except RecursionError:
            raise BadRecord("nested too deeply", "it has too many levels to be read") from None
        has_partitions = False
        for report in parsed.reports:
            length = len(report.job_namespace) + len(report.job_name) + len(report.run_id)
            if length > self._short_name or (report.time_us or 0).bit_length() > 63:
                self._check(report)
            if report.partitions:
                has_partitions = True
        if has_partitions:
            return replace(parsed, reports=tuple(map(_with_clean_partitions, parsed.reports)))
        return parsed

    def _read_rerun(self, reader: RerunReader, value: bytes) -> Parsed | None:
        try:
            return reader.read_rerun(value, self._known)
        except Exception:
            return None  # reading it in full tells what is wrong, if anything is

    def _read(self, value: bytes, tried: RerunReader | None) -> Parsed:
        strict, keys = with_keys(value)
        for number, format in enumerate(all_formats()):
            try:
                if format.claims(keys):
                    if number not in self._readers:
                        self._readers[number] = self._reader(format)
                    read = self._readers[number]
                    if isinstance(read, RerunReader) and (read is not tried or strict is not value):
                        if len(self._by_opening) == _MAX_OPENINGS:
                            self._by_opening.clear()
                        self._by_opening[value[:_OPENING_BYTES]] = read
                        return self._read_rerun(read, strict) or read(strict)
                    return read(strict)
            except (BadRecord, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                raise
            except Exception as error:
                message = f"the {format.name} format raised {type_and_place(error)}"
                raise BadRecord("parser failed", message) from None
        names = ", ".join(format.name for format in all_formats())
        raise BadRecord("unknown format", f"its top-level keys fit none of: {names}")

    def _reader(self, format: Format) -> EventReader:
        read = format.reader(self._context)
        if format in BUILT_IN:
            return read
        return lambda value: _type_checked(format, read(value))

    def _check(self, report: Report) -> None:
        self._context.check_name(report.job_namespace, "the job's namespace")
        self._context.check_name(report.job_name, "the job's name")
        self._context.check_name(report.run_id, "the run's id")
        if (report.time_us or 0) not in _INT64:
            raise BadRecord("invalid event", "its time in microseconds does not fit in 64 bits")


def _with_clean_partitions(report: Report) -> Report:
    """A partition's value may be an address, as in a table that is partitioned by its origin."""
    partitions = {
        Partition(each.dataset, partition_without_credentials(each.values))
        for each in report.partitions
    }
    cleaned = tuple(sorted(partitions))
    return report if cleaned == report.partitions else replace(report, partitions=cleaned)


def _type_checked(format: Format, parsed: Parsed) -> Parsed:
    """Check the types of a plug-in's result here, since a wrong one would stop a later stage."""
    try:
        return msgpack.decode(msgpack.encode(parsed), type=Parsed)
    except msgspec.ValidationError as error:
        problem = decoding_fault(error)
        message = f"the {format.name} format returned an invalid result: {problem}"
        raise BadRecord("parser failed", message) from None
