"""The real OpenLineage Python client, with the settings in config/producers."""

import asyncio
import uuid

import pytest
import requests
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.facet_v2 import column_lineage_dataset as lineage

from tests.support.deployment import Deployment
from tests.support.serving import serving
from tests.system.real.settings import WEB, expect_graph, graph, reading_kafka, shipped

STORE = "postgres://db:5432"
EXPECTED = {
    (f"{STORE}/shop.public.orders", f"{STORE}/shop.public.umsätze"): {("cents", "total", "direct")}
}


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Sends the START and the COMPLETE of one run."""

    def send(settings):
        path = tmp_path / "openlineage.yml"
        path.write_text(settings)
        monkeypatch.setenv("OPENLINEAGE_CONFIG", str(path))
        summed = [lineage.Transformation("DIRECT", "AGGREGATION")]
        cents = lineage.InputField(STORE, "shop.public.orders", "cents", summed)
        columns = lineage.ColumnLineageDatasetFacet({"total": lineage.Fields([cents])})
        source = InputDataset(STORE, "shop.public.orders")
        target = OutputDataset(STORE, "shop.public.umsätze", facets={"columnLineage": columns})
        run = {"run": Run(str(uuid.uuid4())), "job": Job("reports", "daily")}
        start = {"eventType": RunState.START, "inputs": [source]}
        complete = {"eventType": RunState.COMPLETE, "outputs": [target]}
        client = OpenLineageClient()
        try:
            client.emit(RunEvent(eventTime="2026-01-31T09:00:00Z", **run, **start))
            client.emit(RunEvent(eventTime="2026-01-31T09:05:00Z", **run, **complete))
        finally:
            client.close()

    return send


@pytest.mark.parametrize("compression", ["compression: gzip", ""], ids=["gzip", "plain"])
def test_a_run_over_http_becomes_an_edge(tmp_path, report, compression):
    with serving(tmp_path, WEB) as server:
        settings = shipped("openlineage-http.yml", server.url)
        assert "compression: gzip" in settings
        report(settings.replace("compression: gzip", compression))
        expect_graph(server, EXPECTED)


def test_the_client_learns_that_its_token_is_wrong(tmp_path, report):
    with serving(tmp_path, WEB) as server:
        with pytest.raises(requests.HTTPError, match="401"):
            report(shipped("openlineage-http.yml", server.url, token="mistyped"))
        assert graph(server) == {}


def test_a_run_over_kafka_becomes_an_edge(tmp_path, report, broker):
    deployment = Deployment(broker.address, tmp_path)
    topic = asyncio.run(deployment.create(deployment.topic("lineage")))
    settings = shipped("openlineage-kafka.yml", brokers=broker.address)
    report(settings.replace("topic: lineage", f"topic: {topic}"))
    with serving(tmp_path, reading_kafka(broker.address, topic)) as server:
        expect_graph(server, EXPECTED)
