"""Dead letters that name a dataset: in a state directory, in `serve` and in a fleet."""

import json

import pytest

from streamproc.model.records import DeadLetter, Record
from streamproc.queries.ingest.naming_dead_letters import NameCounter
from tests.support.answers import Folder
from tests.support.commands import streamproc
from tests.support.events import START_S
from tests.support.serving import serving
from tests.support.statements import HIVE_SETTINGS, spark, table

CREATES = [
    spark(f"create-{name}", [], [table(name, schema=["x"])], time_s=START_S)
    for name in ("db.a", "db.ab")
]
REJECTED = spark("load", ["db.ab"], ["db.out"], time_s=START_S) | {"eventTime": "yesterday"}


def answers(ask):
    """The verdicts on the column x of db.a and of db.ab, and what is unused."""
    checks = [json.loads(ask("check", f"{name}.x", "--json").stdout) for name in ("db.a", "db.ab")]
    unused = json.loads(ask("unused", "--json").stdout)
    return [each["verdict"] for each in checks], [each["name"] for each in unused["datasets"]]


def test_a_dead_letter_counts_for_the_dataset_that_it_names_until_it_is_purged(tmp_path):
    folder = Folder(tmp_path)
    folder.run(*CREATES)
    (tmp_path / "bad.jsonl").write_text(json.dumps(REJECTED))
    folder("run", tmp_path / "bad.jsonl")
    assert answers(folder) == (["safe", "unknown"], ["db.a"])
    assert "1 dead letter names db.ab" in folder("check", "db.ab").stdout

    with serving(tmp_path, HIVE_SETTINGS) as server:
        remote = answers(lambda *arguments: streamproc(*arguments, "--url", server.url))
        assert remote == (["safe", "unknown"], ["db.a"])
        check = json.loads(server.request("GET", "/api/v1/check?dataset=db.ab")[2])
        unused = json.loads(server.request("GET", "/api/v1/unused")[2])
        assert (check["verdict"], len(unused["datasets"])) == ("unknown", 1)

    assert folder("dead-letters", "purge").exit_code == 0
    assert answers(folder) == (["safe", "safe"], ["db.a", "db.ab"])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b'{"name": "Sales.Orders", "cut', 1),
        (b'{"queryText": "select 1 from\\n`sales`.`orders`"', 1),
        (b'{"database":"sales","queryText":"select 1 from orders"', 1),
        (b'{"name": "s3:\\/\\/lake\\/wh\\/caf\\u00e9\\/day=1"', 1),
        ('"sales.orders"'.encode("utf-16"), 1),
        (b'{"name": "sales.orders_old", "other": "mart.orders"', 0),
    ],
)
def test_a_name_is_found_however_it_is_written(value, expected):
    counter = NameCounter([["sales.orders", "/wh/café"]])
    counter.add(DeadLetter(Record("t", 0, 0, None, None, value), "invalid", ""))
    assert counter.counts == [expected]
