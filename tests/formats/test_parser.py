import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.formats.registry import event_markers
from tests.support.events import (
    endpoint,
    flink,
    hive_graph,
    input_field,
    raw_dataset,
    raw_run_event,
)
from tests.support.parsing import encode, parse, rejection, report

EVENTS = [
    hive_graph("insert into t ...", "db.s.a -> db.t.x"),
    raw_run_event([raw_dataset("s")]),
    flink(),
]


@pytest.mark.parametrize("event", EVENTS)
def test_a_bom_and_whitespace_change_nothing(event):
    assert parse(b"\xef\xbb\xbf \r\n" + json.dumps(event, indent=2).encode() + b"\n") == parse(
        event
    )


@pytest.mark.parametrize("odd", [float("nan"), "half a pair \ud83d", 10**40])
def test_an_odd_value_in_an_unread_field_changes_nothing(odd):
    assert parse(raw_run_event(run_facets={"metrics": odd})) == parse(raw_run_event())


@pytest.mark.parametrize("event", EVENTS)
def test_every_format_has_a_marker(event):
    assert any(marker in encode(event) for marker in event_markers())


@pytest.mark.parametrize(
    ("value", "start"),
    [
        (b"", "invalid JSON: Expecting value at character 1"),
        (b'{"eventTime": "s3cret', "invalid JSON: Unterminated string starting at character 15"),
        (b"{} {}", "invalid JSON: Extra data"),
        (b'{"a\n": ' + b"9" * 5000 + b"}", "invalid JSON: a number has too many digits"),
        (b"[{}]", "invalid event: an event is a JSON object"),
        (b'{"level": "INFO", "eventTime": 1}', "unknown format"),
        (b'{"queryText": "", "edges": []}', "invalid event: The field `vert"),
        (b'{"run": null, "job": null}', "invalid event: The field `eventTime`"),
        (encode(flink()).replace(b"clean", b"caf\x81"), "invalid UTF-8"),
        (json.dumps(flink()).encode("utf-16")[:-1], "invalid JSON"),
        (b"[" * 100_000, "nested too deeply: over limits.json_depth (200 levels)"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_bad_bytes_are_refused_with_their_cause(value, start):
    assert rejection(value).startswith(start)


def test_nesting_past_pythons_own_limit_is_refused():
    value = b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    assert rejection(value, json_depth=10**6).startswith("nested too deeply")


def depth_of(value):
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(depth_of, value), default=0) if isinstance(value, list) else 0


TRICKY = st.text('[]{}"\\a', max_size=6)


@given(st.recursive(TRICKY, lambda inner: st.lists(inner) | st.dictionaries(TRICKY, inner)))
def test_the_depth_limit_is_exact_whatever_the_strings_contain(extra):
    event = raw_run_event(extra=extra)
    assert parse(event, json_depth=depth_of(event)).no_lineage == "no datasets"
    assert "limits.json_depth" in rejection(event, json_depth=depth_of(event) - 1)


def wide_events(count):
    """Events that each describe count x count links."""
    names = [f"c{number}" for number in range(count)]
    sources, targets = (" ".join(f"db.{table}.{name}" for name in names) for table in "st")
    datasets, topics = [raw_dataset(name) for name in names], [endpoint(name) for name in names]
    yield hive_graph("insert into t ...", f"{sources} -> {targets}")
    yield raw_run_event(datasets, datasets)
    yield flink(sources=topics, sinks=topics)
    entries = [{"type": "JOB", "inputs": datasets}]
    entries += [target | {"inputs": [{"type": "JOB"}]} for target in datasets]
    yield raw_run_event(job_facets={"lineage": {"entries": entries}})


@pytest.mark.parametrize("event", list(wide_events(5)))
def test_links_are_limited(event):
    assert parse(event, column_links=30).no_lineage is None
    assert "limits.column_links (24)" in rejection(event, column_links=24)


def test_a_product_is_refused_before_it_is_built():
    assert "400,000,000 links" in rejection(next(wide_events(20_000)))


def test_column_lineage_is_counted_over_the_whole_event():
    facet = {"fields": {name: {"inputFields": [input_field("s", "a")]} for name in "xy"}}
    event = raw_run_event([], [raw_dataset(name, columnLineage=facet) for name in "tu"])
    assert parse(event, column_links=4).no_lineage is None
    assert "limits.column_links (3)" in rejection(event, column_links=3)


def test_a_long_column_name_cannot_multiply_into_a_huge_report():
    long, names = "x" * 1000, [f"c{number}" for number in range(20)]
    fields = {long: {"inputFields": [input_field("s", name) for name in names]}}
    for event in (
        hive_graph(
            "insert into t ...", " ".join(f"db.s.{name}" for name in names) + f" -> db.t.{long}"
        ),
        raw_run_event([], [raw_dataset("t", columnLineage={"fields": fields})]),
    ):
        assert "limits.event_bytes" in rejection(event, event_bytes=10_000)


@pytest.mark.parametrize(
    "named",
    [
        lambda name: raw_run_event([raw_dataset(name)]),
        lambda name: raw_run_event([raw_dataset("s", name)]),
        lambda name: raw_run_event(
            [], [raw_dataset("t", columnLineage={"dataset": [input_field(name, "a")]})]
        ),
        lambda name: raw_run_event(run={"runId": name}),
        lambda name: raw_run_event(job={"namespace": name, "name": "daily"}),
        lambda name: flink(jobName=name),
        lambda name: hive_graph("select 1", f"*d.{name[1:]} -> a"),
    ],
)
def test_names_are_limited_in_bytes(named):
    assert report(named("é" * 2048))
    assert "limits.name_bytes (4,096)" in rejection(named("é" * 2049))
