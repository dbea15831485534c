"""Finds an event's format, and turns every way that reading it can fail into a BadRecord."""

from collections.abc import Set

import msgspec
from msgspec import msgpack
from msgspec.structs import replace

from streamproc.config.settings import Limits, Sql
from streamproc.formats.format import Context, EventReader, Format
from streamproc.formats.json_text import open_object
from streamproc.formats.registry import BUILT_IN, all_formats
from streamproc.model.errors import decoding_fault, type_and_place
from streamproc.model.records import BadRecord
from streamproc.model.reports import Parsed, Partition, Report
from streamproc.naming.credentials import partition_without_credentials

_INT64 = range(-(2**63), 2**63)


class Parser:
    """Reads events of every format with one source's settings. Reuse it, as it has caches."""

    def __init__(self, hive_namespace: str, limits: Limits, sql: Sql | None = None) -> None:
        self._context = Context(hive_namespace, limits, sql or Sql())
        self._readers: dict[int, EventReader] = {}

    def parse(self, value: bytes) -> Parsed:
        """Read one event of any format. Whatever the bytes, this raises only BadRecord."""
        try:
            strict, keys = open_object(value, self._context.limits.json_depth)
            parsed = self._read(strict, keys)
        except msgspec.ValidationError as error:
            raise BadRecord("invalid event", decoding_fault(error)) from None
        except msgspec.DecodeError as error:
            cause = "invalid UTF-8" if "UTF-8" in str(error) else "invalid JSON"
            raise BadRecord(cause, decoding_fault(error)) from None
        except UnicodeDecodeError as error:
            raise BadRecord("invalid UTF-8", f"the event is not UTF-8: {error.reason}") from None
        except RecursionError:
            raise BadRecord("nested too deeply", "it has too many levels to be read") from None
        for report in parsed.reports:
            self._check(report)
        if any(report.partitions for report in parsed.reports):
            return replace(parsed, reports=tuple(map(_with_clean_partitions, parsed.reports)))
        return parsed

    def _read(self, value: bytes, keys: Set[str]) -> Parsed:
        for number, format in enumerate(all_formats()):
            try:
                if format.claims(keys):
                    if number not in self._readers:
                        self._readers[number] = self._reader(format)
                    return self._readers[number](value)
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
    return replace(report, partitions=tuple(sorted(partitions)))


def _type_checked(format: Format, parsed: Parsed) -> Parsed:
    """Check the types of a plug-in's result here, since a wrong one would stop a later stage."""
    try:
        return msgpack.decode(msgpack.encode(parsed), type=Parsed)
    except msgspec.ValidationError as error:
        problem = decoding_fault(error)
        message = f"the {format.name} format returned an invalid result: {problem}"
        raise BadRecord("parser failed", message) from None
