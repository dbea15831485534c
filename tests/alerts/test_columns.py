"""Alerts on a used column that goes, and on a tagged column that spreads."""

import pytest

from streamproc.stages.graph.alert_tables import CHANGED_SCHEMAS
from tests.support.alerting import Alerting, brief, reach, rule
from tests.support.events import dataset

DAY = 86_400
TAGS = '[[datasets]]\nmatch = "db.users"\ntags = ["daily"]\ncolumn_tags = { email = ["pii"] }\n'


def write(world, target, source, columns, ago=0):
    """A run that copies these columns, and reports them as the target's schema."""
    output = dataset(target, columns={name: [(source, name)] for name in columns})
    output["facets"]["schema"] = {"fields": [{"name": name, "type": "text"} for name in columns]}
    world.run(f"make {target}", [source], [output], ago=ago)


@pytest.fixture
async def world(tmp_path):
    rules = rule() + rule("gdpr", more='tags = ["gdpr"]') + rule("c", more='datasets = ["db.c"]')
    world = Alerting(tmp_path, rules + TAGS)
    write(world, "db.a", "db.users", ["id", "email", "unused"], ago=2 * DAY)
    write(world, "db.b", "db.a", ["id", "email"], ago=2 * DAY)
    write(world, "db.c", "db.b", ["id", "email"], ago=2 * DAY)
    await world.start()
    assert await world.sent() == []
    return world


async def test_a_used_column_that_goes_is_one_alert(world):
    write(world, "db.a", "db.users", ["id", "email"])
    assert await world.sent() == []
    write(world, "db.a", "db.users", ["id"])
    (alert,) = await world.sent()
    assert brief([alert]) == [("column_removed", "db.a")]
    assert (alert["columns"], reach(alert)) == (["email"], ["db.b", "db.c"])
    assert await world.sent("c") == [alert]
    write(world, "db.a", "db.users", ["id", "new"])
    write(world, "db.b", "db.a", ["id"])
    assert await world.sent() == []
    assert not list(world.view()[CHANGED_SCHEMAS].scan())


async def test_a_tag_that_reaches_a_chain_of_new_datasets_is_one_alert(world):
    write(world, "db.ids", "db.b", ["id"])
    write(world, "db.e", "db.d", ["email"])
    write(world, "db.d", "db.b", ["id", "email"])
    (alert,) = await world.sent()
    assert brief([alert]) == [("tag_spread", "db.d")]
    assert (alert["tags"], alert["columns"], reach(alert)) == (["pii"], ["email"], ["db.e"])
    assert await world.sent("gdpr") == await world.sent("c") == []
    write(world, "db.d", "db.a", ["email"])
    assert await world.sent() == []


async def test_a_dataset_that_had_the_tag_is_not_new_by_another_way(world):
    write(world, "db.c", "db.a", ["id", "email"])
    assert await world.sent() == []


async def test_old_events_send_neither(world):
    write(world, "db.d", "db.b", ["email"], ago=DAY)
    write(world, "db.a", "db.users", ["id"], ago=DAY)
    assert await world.sent() == []
