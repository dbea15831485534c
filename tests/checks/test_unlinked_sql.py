"""What `check` makes of views, dbt tests and dbt nodes that several sources tell of."""

import pytest

from tests.support.answers import finding, verdict
from tests.support.driver import Pipeline

SERVER = "postgres://db:5432"
STAGING = "with source as (select * from d.s.raw) select id from source"


def graph_of(*records):
    pipeline = Pipeline()
    pipeline.send(*records)
    assert not pipeline.dead_letters
    return pipeline


def sql(text, dialect="postgres", **keys):
    return {"sql": text, "dialect": dialect, "namespace": f"{dialect}://db:5432", **keys}


def dbt_event(name, kind, inputs, outputs=(), **job_facets):
    facets = {"jobType": {"integration": "DBT", "jobType": kind}, **job_facets}
    return {
        "eventType": "COMPLETE",
        "eventTime": "2025-03-01T00:00:00Z",
        "run": {"runId": name},
        "job": {"namespace": "prod", "name": name, "facets": facets},
        "inputs": [{"namespace": SERVER, **each} for each in inputs],
        "outputs": [{"namespace": SERVER, **each} for each in outputs],
    }


def model_event(materialized):
    output = {"name": "d.s.v", "facets": {"dbt_model": {"config": {"materialized": materialized}}}}
    inputs = [{"name": "d.s.raw"}]
    return dbt_event("d.s.shop.v.build.run", "MODEL", inputs, [output], sql={"query": STAGING})


RAW = sql('create table d.s.raw (id int, note text, "Full Name" text)')


@pytest.mark.parametrize(
    ("reader", "expected"),
    [
        (sql(f"create view d.s.v as {STAGING}"), "unknown"),
        (model_event("view"), "unknown"),
        (sql(f"create table d.s.v as {STAGING}"), "safe"),
        (model_event("table"), "safe"),
        (sql("create view d.s.v as select o.*, r.id from d.s.raw r, (select 1 n) o"), "safe"),
    ],
)
def test_postgresql_refuses_to_drop_a_column_under_a_views_star(reader, expected):
    assert verdict(graph_of(RAW, reader), "d.s.raw", "note") == expected


def test_a_column_with_a_space_can_follow_its_table():
    pipeline = graph_of(RAW, sql('select "Full Name" from d.s.raw'))
    assert verdict(pipeline, "d.s.raw.Full Name") == "breaks"


@pytest.mark.parametrize(
    ("name", "column", "other"),
    [
        ("relationships_orders_buyer__id__ref_people_", "buyer", "id"),
        ("relationships_orders_buyer___id___source_web_shop_people_", "buyer", "id"),
        ("relationships_people_note__id__ref_orders_", "note", "note"),
    ],
)
def test_a_relationships_test_counts_for_the_table_that_its_event_omits(name, column, other):
    assertion = {"assertion": "relationships", "column": column, "name": name}
    facets = {"dataQualityAssertions": {"assertions": [assertion]}}
    test = dbt_event(
        "d.s.shop.orders.build.test", "TEST", [{"name": "d.s.orders", "inputFacets": facets}]
    )
    pipeline = graph_of(sql("create table d.crm.people (id int, note text, idle int)"), test)
    assert verdict(pipeline, "d.crm.people", other) == "unknown"
    assert verdict(pipeline, "d.crm.people", "idle") == "safe"
    assert "tested" not in str(finding(pipeline, "node_people").reasons)


def test_a_model_is_one_job_whichever_sources_tell_of_it():
    logged = sql(f"create table d.s.v as {STAGING}", job="shop.v", job_namespace="dbt")
    logged |= {"engine": "dbt", "time": "2025-03-01T00:00:01Z"}
    pipeline = graph_of(RAW, model_event("table"), logged)
    (dependant,) = finding(pipeline, "d.s.raw", "id").dependants
    (writer,) = finding(pipeline, "d.s.v").writers
    assert list(dependant.jobs) == [writer.job]
    assert (writer.job.namespace, writer.job.name) == ("prod", "shop.v")
