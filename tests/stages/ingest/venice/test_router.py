import pytest

from streamproc.config.settings import Config
from streamproc.embedded import Runtime, open_database
from streamproc.runtime import venice_retry, venice_router
from tests.support.venice.router import StandInRouter
from tests.support.venice.sources import Topic, pipeline, source, values

MV = "orders_v1_region_mv"


@pytest.fixture
def router():
    with StandInRouter("orders") as router:
        yield router


def test_schemas_are_cached_and_an_unknown_id_is_asked_for_again(router):
    topic, run = Topic(MV), pipeline(MV, router_url=router.url)
    run.send(*topic.records, *topic.put("a", "one"), *topic.put("a", "early", schema_id=2))
    router.value_schemas[2] = '"string"'
    run.advance(60_000)
    run.send(*topic.put("a", "two", schema_id=2), *topic.put("a", "three"))
    assert [record.value for record in run.forwarded] == [b'"one"', b'"two"', b'"three"']
    assert "value schema 2 is not known to the router" in run.dead_letters[0].error
    assert router.requests.count("/value_schema/orders/1") == 1


def test_a_router_that_fails_on_store_state_stops_nothing(router, caplog):
    venice_router._warn_of_unknown_partitioning.cache_clear()
    topics = Topic(MV), Topic(MV, 1)
    for topic in topics:
        topic.put(f"key {topic.number}", "value")
    assert values(pipeline(MV, router_url=router.url), *topics) == ["value", "value"]
    assert caplog.text.count("answers 500 to /store_state") == 1


@pytest.mark.parametrize(("custom", "forwarded"), [(False, 1), (True, 2)])
def test_the_key_gives_the_partition_only_under_the_default_partitioner(router, custom, forwarded):
    router.lists_versions = True
    if custom:
        router.partitioner = "com.example.ByCountry"
    topic = Topic(MV)
    for _ in range(2):
        topic.put("a", "value", footer=(0, 5))
    assert len(values(pipeline(MV, router_url=router.url), topic)) == forwarded


def test_a_changed_partition_count_forces_a_resync(router):
    router.lists_versions = True
    router.partitions = {1: 4, 2: 8}
    old, new = Topic("orders_v1_region_mv"), Topic("orders_v2_region_mv", pushed=False)
    old.put("a", "old", footer=(0, 50))
    new.start_of_push()
    new.put("a", "batch")
    new.end_of_push()
    new.put("a", "new", footer=(0, 1))
    run = pipeline(store="orders", view="region", router_url=router.url)
    assert values(run, old, new) == ["old", "batch", "new"]
    assert "partition count changed" in run.alarms[0]


@pytest.mark.parametrize("fault", [{"down": True}, {"store": "another"}], ids=["503", "404"])
def test_an_outage_makes_no_dead_letter_and_commits_nothing(router, fault, monkeypatch):
    monkeypatch.setattr(venice_retry, "RETRY_SECONDS", (0, 0))
    topic, results = Topic(MV), []
    topic.put("a", "value", footer=(0, 5))
    config = Config(sources=(source(MV, router_url=router.url),))
    with open_database() as database:
        runtime = Runtime(database, config, results.append)
        with monkeypatch.context() as outage:
            for name, value in fault.items():
                outage.setattr(router, name, value)
            with pytest.raises(ConnectionError, match="from the router at"):
                runtime.run(topic.records)
        assert database.lane_names() == []
        runtime.run(topic.records)
    assert runtime.totals.outcomes == {"control": 2, "processed": 1}
    assert "waiting up to" in results[0].alarms[0]
