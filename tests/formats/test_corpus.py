"""Events that other projects recorded."""

import json
import re
from collections import defaultdict

from streamproc.naming.canonical import normalize
from tests.support.events import raw_dataset, raw_run_event
from tests.support.parsing import declared, parse, rejection, report

# The views that the recorded queries read. Both engines report the tables under them.
BASE_TABLES = {
    "view_view": {"alltypes"},
    "alltypes_view": {"alltypes"},
    "dest_v1": {"alltypesorc"},
    "dest_v2": {"alltypesorc"},
    "dest_v3": {"alltypesorc"},
}


def events(corpus, *patterns):
    paths = sorted(path for pattern in patterns for path in corpus.glob(pattern))
    assert paths
    for path in paths:
        content = path.read_bytes()
        yield from content.splitlines() if path.suffix == ".jsonl" else [content]


def datasets(parsed):
    for one in parsed.reports:
        yield from (mention.dataset for mention in one.facts.mentions)
        yield from (feed.source for lineage in one.facts.declared or () for feed in lineage.inputs)


def test_hive_and_impala_name_only_the_tables_in_their_queries(corpus):
    records = list(events(corpus, "hive/*.jsonl"))
    assert len(records) == 254
    for record in records:
        query = json.loads(record)["queryText"].lower()
        words = set(re.findall(r"\w+", query))
        expected = words.union(*(BASE_TABLES.get(word, ()) for word in words))
        for found in datasets(parse(record)):
            database, table = found.name.split(".")
            assert table in expected, query
            # An alias taken for a table would bring a database that nothing names.
            assert database == json.loads(record).get("database", "default") or (
                database == "sales_db" or re.search(rf"\b{database}\.", query)
            ), query


def test_hive_and_impala_write_just_the_tables_that_their_queries_write(corpus):
    writes = r"\b(?:(?:insert|upsert) (?:into|overwrite)(?: table)?|update|table|view) ([\w.]+)"
    for record in events(corpus, "hive/*.jsonl"):
        event, parsed = json.loads(record), parse(record)
        query = " ".join(re.sub(r"/\*.*?\*/", " ", event["queryText"].lower()).split())
        query = re.sub(r"if not exists |lateral view ", "", query)
        expected = {name.split(".")[-1] for name in re.findall(writes, query)}
        written = {
            mention.dataset.name.split(".")[1]
            for one in parsed.reports
            for mention in one.facts.mentions
            if mention.written
        }
        assert written == (expected if event["edges"] else set()), query
        assert (parsed.no_lineage == "select") == (not expected), query


def test_every_valid_event_is_accepted_with_its_own_datasets_and_one_engine_a_run(corpus):
    engines = defaultdict(set)
    patterns = "openlineage/events/*", "openlineage/marquez/*", "purview/events/*.json"
    for text in events(corpus, *patterns, "captured/spark*.jsonl"):
        event, one = json.loads(text), report(text)
        listed = event.get("inputs", []) + event.get("outputs", []) + [event.get("dataset")]
        assert {mention.dataset for mention in one.facts.mentions} == {
            normalize(item["namespace"], item["name"]) for item in listed if item
        }
        engines[one.run_id, one.job_name, event["producer"]].add(one.facts.engine)
    assert all(len(found) == 1 for run, found in engines.items() if "v1-0-0" not in run[2])
    assert set().union(*engines.values()) == {"", "airflow", "dbt", "flink", "hive", "spark"}


def test_the_flink_agents_example_is_accepted(corpus):
    (event,) = events(corpus, "flink/*.jsonl")
    assert [str(found) for found in datasets(parse(event))] == [
        "kafka://broker-a:9092 orders-input",
        "kafka://broker-a:9092 orders-output",
    ]


def test_databricks_events_bring_their_mounts(corpus):
    for event in events(corpus, "purview/events/*.json"):
        assert "/mnt/raw" in {mount.point for mount in report(event).facts.mounts}


def test_events_with_no_run_or_job_are_refused(corpus):
    for event in events(corpus, "purview/events/trimmed.jsonl"):
        assert re.match("invalid event: The field `(job|runId)` is missing", rejection(event))


def named(items):
    """Fragments leave out the names that their own tests did not compare. Put some back."""
    for item in items:
        item.setdefault("namespace", "any")
        item.setdefault("name", "any")
        facets = item.get("facets", {})
        named(facets.get("symlinks", {}).get("identifiers", []))
        lineage = facets.get("columnLineage", {})
        named(lineage.get("dataset", []))
        for field in lineage.get("fields", {}).values():
            named(field.get("inputFields", []))
    return items


def test_the_datasets_of_every_fragment_are_read(corpus):
    fragments = []
    for text in events(corpus, "openlineage/fragments/*.json"):
        content = json.loads(text)
        for item in content.values() if isinstance(content, dict) else content:
            fragments += item if isinstance(item, list) else [item]
    assert len(fragments) > 175
    for fragment in fragments:
        inputs, outputs = (named(fragment.get(side) or []) for side in ("inputs", "outputs"))
        mentions = report(raw_run_event(inputs, outputs)).facts.mentions
        assert {m.dataset.name.lower() for m in mentions if m.written} == {
            output["name"].lower() for output in outputs
        }


def test_the_specifications_facet_examples(corpus):
    def example(name):
        return json.loads((corpus / f"openlineage/facet-examples/{name}.json").read_bytes())

    def on_job(name):
        return report(raw_run_event(job_facets=example(name)))

    def on_dataset(name):
        return report(
            {"eventTime": "2026-01-01", "dataset": raw_dataset("/t", "file", **example(name))}
        )

    assert declared(on_job("LineageFacet-generator")) == {"public.extracted_data": {}}
    assert declared(on_job("LineageFacet-mixed-sources")) == {
        "public.enriched_orders": {"public.orders": [("customer_id", "customer_segment", "direct")]}
    }
    for name in ("job-to-job", "job-to-dataset", "dataset-to-job", "implicit-job"):
        assert on_job(f"LineageFacet-{name}").facts.declared == ()
    assert declared(on_dataset("LineageFacet-dataset-to-dataset")) == {
        "/t": {"public.customers": [("id", "customer_id", "direct")]}
    }
    phases = [on_job(f"JobTypeJobFacet-{number}").phase for number in (1, 2, 3)]
    assert phases == ["complete", "whole", "complete"]
    for name in ("ColumnLineageDatasetFacet-1", "ColumnLineageDatasetFacet-2"):
        (mention,) = on_dataset(name).facts.mentions
        targets = {link.target for feed in mention.column_lineage for link in feed.links}
        assert mention.written
        assert targets - {""} == set(example(name)["columnLineage"]["fields"])
    assert on_dataset("SymlinksDatasetFacet-1").facts.mentions[0].symlinks[0].weak
    assert on_dataset("LifecycleStateChangeDatasetFacet-1").facts.mentions[0].lifecycle.previous
    assert any("." in name for name in on_dataset("SchemaDatasetFacet-1").facts.mentions[0].schema)

    def partitions(number):
        condition = example(f"BaseSubsetDatasetFacet-{number}")["subset"]["inputCondition"]
        output = raw_dataset("t") | {"outputFacets": {"subset": {"outputCondition": condition}}}
        return report(raw_run_event([], [output])).partitions

    assert [len(partitions(number)) for number in (1, 2, 3, 4)] == [0, 0, 0, 2]
