"""The endpoints of lanes, the watermark grid and the latest changes, on `streamproc serve`."""

import json
import subprocess

import pytest
from msgspec import msgpack

from streamproc.model.dumps import dump_record
from streamproc.model.records import Record
from streamproc.queries.graph.changes import LatestChangesQuery
from streamproc.queries.ingest.watermark_grid import MAX_WATERMARKS_PER_LANE
from tests.support.deployment import command
from tests.support.fleet_events import edge_event, event, position
from tests.support.serving import serving

SOURCES = '[[sources]]\ntopic = "view"\n[[sources]]\ntopic = "wide"\n'


def records():
    def at(rt, offset, time):
        return [*position(rt, offset), ("sp-upstream-time", b"%d" % time)]

    for offset, headers in enumerate([at(3, 50, 1), at(3, 50, 1), at(3, 49, 1), at(1, 7, 1), []]):
        yield Record("view", 2, offset, 1, None, edge_event("a"), headers)
    for offset, headers in enumerate([at(3, 60, 1), at(3, 0, 2)]):
        yield Record("view", 10, offset, 1, None, edge_event("a"), headers)
    for rt in range(MAX_WATERMARKS_PER_LANE + 1):
        yield Record("wide", 0, rt, 1, None, edge_event("a"), position(rt, 1))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operations")
    (dump := folder / "dump.jsonl").write_bytes(b"\n".join(map(dump_record, records())))
    (config := folder / "run.toml").write_text(SOURCES)
    run = command("run", dump, "--state", folder / "state", "--config", config)
    subprocess.run(run, capture_output=True, check=True)
    with serving(folder) as running:
        yield running


def get(server, path):
    status, _, body = server.request("GET", f"/api/v1/{path}")
    assert status == 200, body
    return json.loads(body)


def test_lanes_count_for_themselves_in_the_order_of_their_numbers(server):
    answer = get(server, "lanes")
    assert (answer["runtime"], answer["complete"]) == ("embedded", True)
    assert [
        (n["partition"], n["outcomes"]["replay"], n["unfiltered"], n["marks"], n["alarms"])
        for n in answer["lanes"]
        if n["source"] == "view"
    ] == [(2, 2, 1, 2, 0), (10, 0, 0, 1, 1)]


def test_the_grid_has_the_watermarks_of_one_source(server):
    grid = get(server, "watermark-grid?source=view")
    assert [upstream["partition"] for upstream in grid["upstreams"]] == [1, 3]
    assert grid["rows"] == [
        {
            "partition": 2,
            "cells": [[0, 7, 0, 0, 0, "view:2:3", 0], [1, 50, 2, 0, 0, "view:2:0", 0]],
        },
        {"partition": 10, "cells": [[1, 60, 0, 0, 1, "view:10:0", 0]]},
    ]
    assert grid["complete"]
    assert get(server, "watermark-grid?source=vie")["rows"] == []


def test_a_grid_that_is_truncated_says_so(server):
    grid = get(server, "watermark-grid?source=wide")
    assert len(grid["rows"][0]["cells"]) == MAX_WATERMARKS_PER_LANE
    assert not grid["complete"] and [*grid["unavailable"]] == ["ingest/wide/0"]


def test_changes_come_newest_first_and_up_to_the_limit(tmp_path):
    with serving(tmp_path) as server:
        assert get(server, "changes") == {"changes": []}
        for second, columns in enumerate(["a", "bc"]):
            body = event("load", ["raw.t"], "mart.t", columns, second)
            server.request("POST", "/api/v1/lineage", body, Content_Type="application/json")
        newest, oldest = get(server, "changes")["changes"]
        assert get(server, "changes?limit=1")["changes"] == [newest]
        assert (oldest["op"], oldest["links_added"], oldest["links_removed"]) == ("add", 1, 0)
        assert (newest["op"], newest["links_added"], newest["links_removed"]) == ("update", 2, 1)
        assert (newest["source"]["name"], newest["target"]["name"]) == ("raw.t", "mart.t")
        assert [job["name"] for job in newest["jobs"]] == ["load"]

        question = msgpack.encode(LatestChangesQuery(-1))
        headers = {"Content_Type": "application/msgpack"}
        _, _, body = server.request("POST", "/api/v1/ask", question, **headers)
        assert [*msgpack.decode(body)["by_lane"].values()] == [[]]
