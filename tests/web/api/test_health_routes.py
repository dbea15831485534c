"""No route calls a dataset ok while input that may hold its failure waits."""

import time

import pytest

from streamproc.web.api import health
from tests.support.alerting import run_at
from tests.support.driver import Pipeline
from tests.support.events import METASTORE
from tests.support.health import PipelineDeployment


@pytest.mark.parametrize(("backlog", "status"), [([], "ok"), (["it is behind"], "unknown")])
async def test_a_backlog_makes_ok_unknown(monkeypatch, backlog, status):
    async def backlog_of(context):
        return backlog

    monkeypatch.setattr(health, "backlog_of", backlog_of)
    pipeline = Pipeline()
    pipeline.now_ms = int(time.time() * 1000)
    pipeline.send(run_at(int(time.time()) - 60, "load", ["db.raw"], ["db.a"]))
    context = PipelineDeployment(pipeline)
    one = await health.get_health.function(context, health.HealthParameters(dataset="db.a"))
    names = health.StatusesParameters(dataset=["db.a"], namespace=[METASTORE])
    several = await health.get_statuses.function(context, names)
    name = health.DescribeParameters(dataset="db.a")
    described = await health.get_description.function(context, name)
    incidents = await health.get_incidents.function(context, health.IncidentsParameters())
    assert {one.status, several.statuses[0].status, described.health.status} == {status}
    assert {each.complete for each in (one, several, described, incidents)} == {not backlog}
