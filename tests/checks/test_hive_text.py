"""What Hive leaves out of a record, and only the statement's text shows."""

import gzip
import json
from pathlib import Path

import pytest

from streamproc.formats.hive.named_columns import unreported_columns
from streamproc.formats.hive.statement import read_statement
from tests.support.answers import settings, verdict
from tests.support.driver import NOW_MS, Pipeline
from tests.support.statements import hive, spark, table

NOW_S = NOW_MS // 1000
CAPTURED = Path(__file__).parents[1] / "fixtures/captured/hive.log.gz"


@pytest.mark.parametrize(
    ("sql", "values", "expected"),
    [
        ("INSERT INTO db.b SELECT max(x) FROM db.a GROUP BY y", {"db.b.x": ["db.a.x"]}, "bbs"),
        ("SELECT x FROM db.a t WHERE x = 'z' ORDER BY t.`Y` -- z", {"x": ["db.a.x"]}, "bus"),
        ("SELECT a.x FROM db.a JOIN db.c c ORDER BY c.z", {"x": ["db.a.x"]}, "bss"),
        ("SELECT x AS z FROM db.a", {"z": ["db.a.x"]}, "bss"),
        ("SELECT count(*) FROM db.a GROUP BY y", {"_c0": ["db.a"]}, "sus"),
        ("INSERT INTO db.b SELECT y FROM db.a", {"db.b.y": []}, "sus"),
        ("INSERT INTO db.b SELECT y FROM db.a", {}, "ubu"),
        ("INSERT INTO db.b (y) SELECT y FROM db.a", {}, "sbs"),
        ("INSERT INTO db.b SELECT y FROM db.a WHERE (", {}, "sus"),
        ("INSERT INTO db.b SELECT t.* FROM (SELECT 1) s, db.a t", {"db.b.y": []}, "uuu"),
        ("INSERT INTO db.b SELECT 'from db.a', y FROM db.c", {"db.b.y": []}, "sss"),
    ],
)
def test_a_column_that_the_text_may_use_is_unknown(tmp_path, sql, values, expected):
    """`expected` has the first letter of the verdicts on x, y and z."""
    pipeline = Pipeline(settings(tmp_path))
    pipeline.send(spark("create", [], [table("db.a", schema=["x", "y", "z"])], time_s=NOW_S))
    pipeline.send(hive(sql, values, time_s=NOW_S))
    assert "".join(verdict(pipeline, "db.a", column)[0] for column in "xyz") == expected


def test_the_temporary_table_of_a_real_hive_is_not_safe(tmp_path):
    lines = gzip.decompress(CAPTURED.read_bytes()).decode(errors="replace").splitlines()
    records = [line.partition("LineageLogger: ")[2] for line in lines if '"edges"' in line]
    pipeline = Pipeline(settings(tmp_path))
    pipeline.now_ms = 1_800_000_000_000
    pipeline.send(*map(json.loads, records))
    assert verdict(pipeline, "mart.tmp_spend") == "unknown"
    assert verdict(pipeline, "mart.tmp_spend", "spend") == "unknown"
    assert verdict(pipeline, "mart.top_customers", "city") == "safe"


def test_no_literal_and_no_common_table_is_kept():
    sql = """WITH c AS (SELECT extract(year FROM d) FROM t WHERE p = 'hunter2' AND q = "s3cret"
        AND n IN (4111, 4.5e3, 77L, 0x1F)) SELECT * FROM c /* comment */"""
    skeleton = read_statement(sql.replace("*", "k", 1)).skeleton
    ((name, columns),) = unreported_columns(skeleton, "db", []).items()
    assert name == "db.t"
    assert {"d", "p", "q", "n", "k"} <= set(columns)
    assert all(column.isalpha() and column != "comment" for column in columns)
