from streamproc.config.settings import Config, Source
from streamproc.fleet.context import WorkerContext
from streamproc.fleet.group.members import GroupMetadata, Member
from streamproc.fleet.topics import Topics
from streamproc.fleet.topology import build_topology, changelogs
from streamproc.state.rocks import Database


def test_each_changelog_partition_is_a_lane_even_one_that_another_worker_added(tmp_path):
    config = Config(sources=(Source(topic="t", name="orders"),))
    topics = Topics(config)
    with Database(tmp_path) as database:
        worker = WorkerContext(
            config=config,
            config_changed_ms=0,
            database=database,
            topics=topics,
            group=GroupMetadata(Member("", {})),
        )
        specs = build_topology(worker, {}, [])
    assert [spec.stage for spec in specs] == ["ingest", "ingest", "jobs", "graph"]

    topics.partitions = {spec.changelog_topic: 1 for spec in specs}
    topics.tombstone_ms = dict.fromkeys(topics.partitions, 1000)
    assigned_counts = {topics.ingest_changelog(config.sources[0]): 2}
    assert {each.lane for each in changelogs(specs, topics, assigned_counts)} == {
        "ingest/intake/0",
        "ingest/orders/0",
        "ingest/orders/1",
        "jobs/0",
        "graph",
    }
