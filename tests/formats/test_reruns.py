"""The cache of reruns changes no result: a warm parser gives what reading in full gives."""

import gc
import json
import random
import re
import tracemalloc

import pytest

from benchmarks.lineage_workload import Workload
from benchmarks.real_workload import captured_events, rerun
from streamproc.config.settings import Limits
from streamproc.formats.hive import reruns as hive_reruns
from streamproc.formats.openlineage import repeated
from streamproc.formats.openlineage import reruns as openlineage_reruns
from streamproc.formats.parser import Parser
from streamproc.formats.reruns import BoundedCache, key_of
from streamproc.model.records import BadRecord
from tests.formats.test_corpus import events as corpus_events
from tests.formats.test_mutations import JUNK, SECRET, URL, places, with_secrets, with_wrong_bytes
from tests.support.events import hive_graph, impala_graph, raw_dataset, raw_run_event
from tests.support.parsing import HIVE, encode
from tests.support.paths import FIXTURES

STATEMENTS = [
    "insert into db.t select a from db.s where d = '2026-03-01' and e < date '2026-03-02'",
    "insert overwrite table db.t partition (d='2026-03-01', h) select a, h from db.s group by a, h",
    "insert into db.t select a from db.s -- it's '2026-03-01'\n where d = '2026-03-01'",
    "insert into db.t partition (d='a\\'2026-03-01') select a from db.s",
    "insert into db.t partition (d=\"x'2026-03-01'\") select a from db.s",
    "create table db.t as select a as '2026-03-01' from db.s",
    "create table db.t as select a as \"a='2026-03-01'\" from db.s",
    "alter table db.t drop partition (d < '2026-03-01')",
]
ON_DATED_PATHS = raw_run_event(
    [raw_dataset("raw/2026-03-01/part-00001.json", "s3://lake")],
    [raw_dataset("clean/d=2026-03-01", "s3://lake")],
)


class InFull(Parser):
    """Knows no event by its bytes."""

    def _read_rerun(self, reader, value):
        return None


def outcome(parser, value):
    try:
        return parser.parse(value)
    except BadRecord as error:
        return error.cause, str(error)


def differences(values):
    warm, in_full = Parser(HIVE, Limits()), InFull(HIVE, Limits())
    return [value for value in values if outcome(warm, value) != outcome(in_full, value)]


def with_sql(query, engine="airflow", namespace="mysql://db:3306", **output):
    facets = {"sql": {"query": query}, "jobType": {"integration": engine}}
    return raw_run_event(
        [raw_dataset("db.s", namespace)],
        [raw_dataset("db.t", namespace) | output],
        job={"namespace": "etl", "name": "load", "facets": facets},
    )


def written_events():
    """What the captured events lack."""
    yield from with_secrets()
    counted = {"outputStatistics": {"rowCount": 7}}
    subset = {"subset": {"outputCondition": {"locations": ["/t/d=2026-03-01"]}}}
    for query in STATEMENTS:
        yield with_sql(query)
        yield with_sql(query, "spark", HIVE, outputFacets=counted | subset)
        yield hive_graph(query, "db.s.a -> db.t.a", "db.s.d ?> db.t.a")
        yield hive_graph(query)
        yield impala_graph(query, "db.s.a -> db.t.a", tables={})
    partly_listed = with_sql(STATEMENTS[1], "spark", HIVE)
    partly_listed["outputs"].append(raw_dataset("db.u", HIVE) | {"outputFacets": subset})
    yield partly_listed
    for verb in "into", "overwrite":
        query = f"-- it's\ninsert {verb} table db.t select a from db.s -- it's"
        yield hive_graph(query, "db.s.a -> db.t.a")
    yield ON_DATED_PATHS
    twice = [
        raw_dataset("t") | {"outputFacets": {"outputStatistics": {"rowCount": n}}} for n in (9, 2)
    ]
    yield raw_run_event([], twice)
    cluster = {"spark.databricks.clusterUsageTags.clusterName": "job-1-run-2-main"}
    yield raw_run_event(
        run_facets={
            "environment-properties": {"environment-properties": cluster},
            "hive_session": {"sessionId": "s1"},
        }
    )
    job = {"namespace": "trino", "name": "20260301_120000_00001_abcde"}
    dropped = raw_dataset("t", lifecycleStateChange={"lifecycleStateChange": "DROP"})
    yield raw_run_event([], [dropped], job=job)


def nearby(value):
    """Another value of the same type, as a rerun or a small change would have."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 100_000
    if isinstance(value, str):
        other = re.sub(r"[12](?=\D*\Z)|1(?=')", "3", value)
        return other if other != value else f"{value}x"
    return None


def paths(value, path=()):
    """For each of `places`, what field it is. All items of a list, and all columns, are one."""
    items = enumerate(value) if isinstance(value, list) else ()
    for key, child in value.items() if isinstance(value, dict) else items:
        own = (*path, 0 if isinstance(key, int) or path[-1:] == ("fields",) else key)
        yield own
        yield from paths(child, own)


def with_mutations(texts, seed, times=1):
    """Each event, and then with one field changed: every field that no earlier event had."""
    rng = random.Random(seed)
    seen = {}
    for text in texts:
        yield text
        yield with_wrong_bytes(rng, text)
        if len(text) > 20_000:  # too slow to encode for each field
            continue
        try:
            event = json.loads(text, strict=False)
        except ValueError:
            continue
        for (parent, key), path in zip(list(places(event)), list(paths(event)), strict=True):
            seen[path] = seen.get(path, 0) + 1
            is_deep_in_run_facet = path[0] == "run" and len(path) > 6  # such as Spark's plan
            if seen[path] > times or is_deep_in_run_facet:
                continue
            original = parent[key]
            for value in nearby(original), rng.choice(JUNK):
                parent[key] = value
                yield encode(event)
            parent[key] = original
            if isinstance(parent, dict):
                whole = dict(parent)
                del parent[key]
                yield encode(event)
                parent.clear()
                parent.update(whole)


def written_with_mutations():
    events = [encode(event) for event in written_events()]
    yield from with_mutations(events, seed=1, times=3)
    for text in events:
        yield text.replace(b"2026-03-01", b"2026-04-05")


def test_written_events_and_their_mutations():
    assert differences(written_with_mutations()) == []


def test_captured_events_with_their_reruns_and_mutations():
    events = captured_events()
    faults = [line for path in FIXTURES.glob("faults/*/*.jsonl") for line in path.open("rb")]
    values = [*with_mutations(events + sorted(faults), seed=2), *rerun(events, days_ago=3)]
    assert differences(values) == []


def test_the_corpus_and_its_mutations(corpus):
    events = corpus_events(corpus, "[hfop]*/**/*.json", "[hfop]*/**/*.jsonl")
    assert differences(with_mutations(events, seed=3)) == []


def key_without(name):
    def key(fields):
        event = fields[0] if isinstance(fields, tuple) else fields
        return key_of([getattr(event, each) for each in event.__struct_fields__ if each != name])

    return key


@pytest.mark.parametrize(
    ("module", "name", "mistake"),
    [
        (openlineage_reruns, "key_of", key_without("event_type")),
        (openlineage_reruns, "may_name_partitions", lambda _: False),
        (repeated, "has_dates_only_as_values", lambda _: True),
        (hive_reruns, "key_of", key_without("database")),
        (hive_reruns, "has_plain_quotes", lambda _: True),
    ],
)
def test_leaving_too_much_out_of_the_key_is_noticed(monkeypatch, module, name, mistake):
    monkeypatch.setattr(module, name, mistake)
    assert differences(written_with_mutations())


def test_a_real_rerun_shares_its_facts_unless_it_has_a_new_table_or_partition_in_sql():
    parser, events = Parser(HIVE, Limits()), captured_events()
    for before, text in zip(map(parser.parse, events), rerun(events, days_ago=3), strict=True):
        known = len(parser._known._values)
        after = parser.parse(text)
        if not re.search(rb'tmp_\d{8}|"query": ?"[^"]*PARTITION \(day=', text):
            assert len(parser._known._values) == known
            for one, other in zip(before.reports, after.reports, strict=True):
                assert one.facts is other.facts
                assert one.descriptions is other.descriptions


@pytest.mark.parametrize(
    "event",
    [with_sql(STATEMENTS[0]), hive_graph(STATEMENTS[1], "db.s.a -> db.t.a"), ON_DATED_PATHS],
)
def test_another_date_in_a_statement_or_a_path_is_a_rerun(event):
    parser = Parser(HIVE, Limits())
    parser.parse(encode(event))
    parser.parse(encode(event).replace(b"2026-03-01", b"2026-04-05"))
    assert len(parser._known._values) == 1


def test_a_rerun_that_nests_too_deeply_where_nothing_is_read_is_refused():
    parser = Parser(HIVE, Limits(json_depth=10))
    parser.parse(encode(raw_run_event(run_facets={"other": []})))
    deep = raw_run_event(run_facets={"other": json.loads("[" * 10 + "]" * 10)})
    assert outcome(parser, encode(deep))[0] == "nested too deeply"


@pytest.mark.parametrize("first", [b'"eventType":3', b'"inputs":[{"namespace":"a","name":"b"}]'])
def test_of_a_key_given_twice_the_last_counts_whatever_the_cache_has(first):
    once = encode(with_sql(STATEMENTS[0]))
    twice = b"{" + first + b"," + once[1:]
    parser, expected = Parser(HIVE, Limits()), InFull(HIVE, Limits()).parse(once)
    assert [parser.parse(each) for each in (twice, once, twice)] == [expected] * 3


def test_the_cache_keeps_no_secret():
    parser = Parser(HIVE, Limits())
    partitioned = hive_graph(f"insert into db.t partition (d='{URL}') select 1", "db.s.a -> db.t.a")
    for event in (*with_secrets(), partitioned):
        parser.parse(encode(event))
    assert parser._known._values
    assert SECRET not in repr(parser._known._values)


def test_a_cycle_that_is_longer_than_the_cache_still_finds_much():
    cache, found = BoundedCache(100 * 520), 0
    keys = [key_of(number) for number in range(120)]
    for key in keys * 11:
        found += cache.get(key) is not None
        cache.add(key, "done")
    assert len(cache._values) == 100
    assert found > 600
    cache.add(key_of("huge"), "x" * 5_000)
    assert cache.get(key_of("huge")) is None


def test_the_cache_takes_no_more_memory_than_it_counts():
    events = [event for _, event in Workload(0).events(300)]
    parser = Parser(HIVE, Limits())
    known, room = parser._known, parser._known._room
    tracemalloc.start()
    try:
        assert all(parser.parse(event).reports[0].facts.digest for event in events)
        counted = room - known._room
        del parser
        gc.collect()
        with_cache = tracemalloc.get_traced_memory()[0]
        del known
        gc.collect()
        assert counted / 3 < with_cache - tracemalloc.get_traced_memory()[0] < counted
    finally:
        tracemalloc.stop()
