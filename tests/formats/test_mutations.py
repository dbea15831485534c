"""Damaged events give a report or a BadRecord, and neither contains a secret."""

import json
import random
from collections import Counter

import msgspec
import pytest

from streamproc.config.settings import Limits
from streamproc.formats.parser import Parser
from streamproc.model.records import BadRecord
from streamproc.model.reports import Parsed
from tests.support.events import (
    endpoint,
    flink,
    hive_graph,
    impala_graph,
    input_field,
    raw_dataset,
    raw_run_event,
)
from tests.support.parsing import HIVE, captured, encode

SECRET = "hunter2"
URL = f"s3a://ada:{SECRET}@lake/a?password={SECRET}"
JUNK = [None, True, -1, 2**63, -(2**64), 1e308, float("inf"), "", "\x00", "\ud800", "x" * 5000]
JUNK += [[], {}, [None], [[]], {"_deleted": True}, {"": {}}, "a.b.c", "0001-01-01T00:00+23:59"]


def with_secrets():
    named = {"namespace": URL, "name": URL}
    lineage = {"inputs": [named | {"field": "a"}], "fields": {"x": {"inputs": [{"type": "JOB"}]}}}
    step = {"type": "DIRECT", "description": SECRET}
    source = input_field(URL, "a", namespace=URL) | {"transformations": [step]}
    output = raw_dataset(
        URL,
        URL,
        columnLineage={"fields": {"x": {"inputFields": [source]}}, "dataset": [source]},
        symlinks={"identifiers": [{"namespace": f"hive://a:{SECRET}@m", "name": "d.t"}]},
        lifecycleStateChange={"lifecycleStateChange": "RENAME", "previousIdentifier": named},
        schema={"fields": [{"name": "x", "description": f"From {URL}", "fields": [{"name": "y"}]}]},
        documentation={"description": f"Loaded from {URL} each day"},
        ownership={"owners": [{"name": URL}]},
        tags={"tags": [{"key": "origin", "value": URL}]},
        dataSource={"uri": URL},
        lineage=lineage,
    ) | {"outputFacets": {"subset": {"outputCondition": {"locations": [f"/d=1?sig={SECRET}"]}}}}
    properties = {"key": SECRET, "mountPoints": [{"mountPoint": "/mnt", "source": URL}]}
    job_facets = {"sql": {"query": SECRET}, "lineage": {"entries": [named | lineage]}}
    yield raw_run_event(
        [raw_dataset(URL, URL)],
        [output],
        job=named | {"facets": job_facets},
        run_facets={"environment-properties": {"environment-properties": properties}},
        producer=URL,
    )
    yield {"eventTime": "2026-01-01T00:00:00Z", "dataset": output}
    query = f"insert into t partition (d='1') select '{SECRET}' from s"
    record = hive_graph(query, "db.s.a -> db.t.x", "*db.r ?> db.t.x")
    record["edges"][0]["expression"] = SECRET
    yield record
    yield impala_graph(f"select '{SECRET}'", f"db.s.a -> '{SECRET}'", tables={"db.s.a": "db.s"})
    yield flink(
        sources=[endpoint("raw", f"b:1,ada:{SECRET}@a:1", jaas=SECRET)],
        sinks=[endpoint("d.t", URL, "paimon", tablePath=URL)],
    )


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def with_wrong_values(rng, text):
    event = json.loads(text)
    for parent, key in rng.sample(list(places(event)), rng.randint(1, 3)):
        if isinstance(parent, dict) and rng.random() < 0.3:
            del parent[key]
        else:
            parent[key] = rng.choice(JUNK)
    return encode(event)


def with_wrong_bytes(rng, text):
    at = rng.randrange(len(text))
    insert = rng.choice([b"", b"\xff", b"\n", b'"', b"\\", b"[", b"}", b"9" * 30, rng.randbytes(2)])
    return text[:at] + insert + text[at + rng.choice([0, 1, 40, len(text)]) :]


def outcome(parser, value):
    """Its cause or "parsed", and all the text that leaves the parser."""
    try:
        parsed = parser.parse(value)
    except BadRecord as error:
        return error.cause, str(error)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(parsed), type=Parsed) == parsed
    return "parsed", repr(parsed)


@pytest.mark.parametrize("seed", range(3))
def test_damaged_events_never_crash_and_never_leak(seed):
    rng, parser, causes = random.Random(seed), Parser(HIVE, Limits()), Counter()
    planted = [encode(event) for event in with_secrets()]
    real = captured("hive.log.gz") + captured("spark.jsonl.gz") + captured("flink.jsonl")
    for text in planted:
        cause, said = outcome(parser, text)
        assert cause == "parsed"
        assert SECRET not in said
    for _ in range(1500):
        text = rng.choice(rng.choice([planted, real]))
        mutate = rng.choice([with_wrong_values, with_wrong_bytes])
        cause, said = outcome(parser, mutate(rng, text))
        causes[cause] += 1
        # Wrong bytes can break a URL, and what was its password is then part of a name.
        if cause != "parsed" or mutate is with_wrong_values:
            assert SECRET not in said
    assert "parser failed" not in causes
    assert min(causes[cause] for cause in ("parsed", "invalid JSON", "invalid event")) > 100
