import json

from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, Link, merge_links
from streamproc.model.edges import Edge, EdgeChange
from streamproc.model.records import MAX_MESSAGE_BYTES

JOB = Job("etl", "daily", "spark")


def change(columns=(), jobs=(JOB,)):
    return EdgeChange("add", Edge(Dataset("s", "in"), Dataset("t", "é"), 1, columns, jobs))


def test_the_key_is_target_then_source():
    assert change().key() == '["t","é","s","in"]'.encode()


def test_a_whole_table_link_has_a_null_target_and_masking_shows_only_when_true():
    links = (Link("a", WHOLE_TABLE, "indirect"), Link("b", "x", "direct", masking=True))
    assert json.loads(change(links).value())["columns"] == [
        {"source": "a", "target": None, "kind": "indirect"},
        {"source": "b", "target": "x", "kind": "direct", "masking": True},
    ]


def test_a_link_is_masking_only_if_every_copy_is():
    masked, clear = Link("a", "x", "direct", masking=True), Link("a", "x", "direct")
    indirect = Link("a", "x", "indirect")
    assert merge_links([masked, clear, masked]) == (clear,)
    assert merge_links([indirect, masked]) == (masked, indirect)


def test_columns_stop_at_the_message_limit_and_the_digest_covers_the_rest():
    links = tuple(Link(f"source_{n:05}", f"target_{n:05}", "direct") for n in range(50_000))
    whole, shorter = change(links), change(links[:-1])
    assert MAX_MESSAGE_BYTES - 200 < len(whole.key() + whole.value()) <= MAX_MESSAGE_BYTES
    assert json.loads(whole.value())["truncated"] == ["columns"]
    assert json.loads(whole.value())["digest"] != json.loads(shorter.value())["digest"]


def test_jobs_stop_at_a_hundred():
    jobs = tuple(Job("etl", f"job{n:03}", "spark") for n in range(101))
    assert "truncated" not in json.loads(change(jobs=jobs[:100]).value())
    cut = json.loads(change(jobs=jobs).value())
    assert (len(cut["jobs"]), cut["truncated"]) == (100, ["jobs"])
