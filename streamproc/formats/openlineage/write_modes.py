"""Whether a run adds to its outputs or replaces their data, and which job a Trino query is."""

import re

from msgspec import Raw
from msgspec.structs import replace

from streamproc.formats.openlineage.decoding import ABSENT
from streamproc.formats.openlineage.sql_facet import code_of, sql_of
from streamproc.formats.sql.dialects import dialect_named
from streamproc.model.digests import digest_of
from streamproc.model.drops import part_of_drop
from streamproc.model.reports import ENGINES_WITH_PLANS, Lifecycle, Mention, Report, WriteMode

_CREATE = re.compile(r"\s*create (or replace )?(?:materialized )?(?:table|view) (?!if not exists)")
_WORTH_READING = re.compile(rb"create|overwrite", re.IGNORECASE)
TRINO_QUERY_ID = re.compile(r"\d{8}_\d{6}_\d{5,}_[a-z0-9]{5}")

_OVERWRITE_PARTITIONS = ("spark", "hive", "flink")
"""These engines say OVERWRITE of a table also when they overwrite only some of its partitions."""

_NAMED_BY_TABLE = (("trino", "replaces"), ("hive", "creates"))
"""Their job is named by the table. Only the sources tell apart the pipelines that stage in it."""


def with_write_modes(report: Report, sql: Raw) -> Report:
    outputs = [each for each in report.facts.mentions if each.written and not each.read]
    stated = _stated_mode(report, sql) if len(outputs) == 1 else ""
    modes = tuple(
        (each.dataset, mode) for each in outputs if (mode := stated or _mode_of(report, each))
    )
    if not modes:
        return report
    if (report.facts.engine, stated) in _NAMED_BY_TABLE:
        sources = [each.dataset for each in report.facts.mentions if each.read]
        report = replace(report, pipeline=digest_of(sources).hex() if sources else "")
    return replace(report, modes=modes)


def _stated_mode(report: Report, facet: Raw) -> WriteMode:
    """From the SQL of an engine with a plan. That of any other is parsed, and says so itself."""
    engine = report.facts.engine
    if facet is ABSENT or engine not in ENGINES_WITH_PLANS or not _WORTH_READING.search(facet):
        return ""
    sql = sql_of(facet)
    code = code_of(sql.query, dialect_named(engine)).lower() if sql else ""
    if not (found := _CREATE.match(code)):
        # Hive's events have no lifecycle facet.
        return "overwrites" if engine == "hive" and "insert overwrite " in code else ""
    # Trino may report no drops, so a table that it creates again is all that tells of one.
    return "replaces" if found[1] or engine == "trino" else "creates"


def _mode_of(report: Report, output: Mention) -> WriteMode:
    change = output.lifecycle.change if output.lifecycle else ""
    if change == "CREATE":
        return "creates"
    if change != "OVERWRITE" or "overwrite_partitions_dynamic" in report.job_name:
        return ""
    if report.facts.engine in _OVERWRITE_PARTITIONS and "replace_table" not in report.job_name:
        return "overwrites"
    return "replaces"


def with_lasting_job(report: Report) -> Report:
    """Trino names a job by its query's id. Name one that writes a table as a Hive statement is.

    Statements that replace the table share one job, so that the newest wins. Any other gets a job
    for its own sources, so that different ones add up, and a rerun changes nothing.
    """
    if not TRINO_QUERY_ID.fullmatch(report.job_name):
        return report
    outputs = [each for each in report.facts.mentions if each.written]
    if len(outputs) != 1:
        return report
    (output,) = outputs
    name = output.dataset.name
    if output.lifecycle == Lifecycle("DROP"):
        return replace(report, job_name=f"{name}#drop", part=part_of_drop(report.time_us))
    if (output.dataset, "replaces") not in report.modes or report.partitions:
        sources = [each.dataset for each in report.facts.mentions if each.read]
        name += "#" + digest_of((sources, output.column_lineage)).hex()[:8]
    return replace(report, job_name=name)
