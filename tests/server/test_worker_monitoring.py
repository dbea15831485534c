"""Any worker says why the fleet lags, and what it could not ask."""

import json
import signal
from contextlib import suppress

from tests.support.alerts import metric_names, metrics_in_rules
from tests.support.events import run_event
from tests.support.serving import request, samples


def get(worker, path):
    with suppress(ConnectionError):
        return json.loads(request(worker.port, "GET", path)[2])
    return {}


async def test_a_wait_is_explained_and_a_lost_worker_is_named(fleet):
    one = fleet.start_worker("one")
    await fleet.wait_for(lambda: get(one, "/readyz").get("status") == "ok")
    request(one.port, "POST", "/api/v1/lineage", json.dumps(run_event(["db.a"], ["db.b"])))
    await fleet.wait_for(lambda: (get(one, "/api/v1/status")["graph"] or {}).get("edges"))
    found = samples(request(one.port, "GET", "/metrics")[2])
    assert found["streamproc_records_total", "processed", "intake"] == 1
    assert found["streamproc_end_to_end_seconds_count",] == 1
    assert metrics_in_rules() <= metric_names(request(one.port, "GET", "/metrics")[2])
    caught_up = {"ingest": 0, "jobs": 0, "graph": 0}
    await fleet.wait_for(lambda: get(one, "/api/v1/workers")["lag_seconds"] == caught_up)

    fleet.add_settings('[naming]\naliases."hive://a" = "hive://b"')
    two = fleet.start_worker("two")

    def sees_the_wait(worker):
        seen = get(worker, "/api/v1/workers")
        return seen.get("complete") and len(seen["workers"]) == 2 and "to agree" in str(seen)

    await fleet.wait_for(lambda: sees_the_wait(one) and sees_the_wait(two))
    text = fleet.streamproc("status", "--url", f"http://127.0.0.1:{two.port}").stdout
    assert "waits for the workers to agree on their rules" in text
    assert get(one, "/healthz") == get(two, "/healthz") == {"status": "ok"}

    two.kill()
    seen = get(one, "/api/v1/status")
    assert not seen["complete"] and f"http://127.0.0.1:{two.port}" in seen["unavailable"]
    one.stop()


async def test_a_frozen_workers_lanes_show_before_the_group_notices_and_it_is_remembered(fleet):
    one, two = fleet.start_worker("one"), fleet.start_worker("two")
    url = f"http://127.0.0.1:{two.port}"

    def lanes_of_two():
        seen = get(one, "/api/v1/workers")
        if seen.get("complete") and not seen["lanes_without_standby"]:
            (lanes,) = (each["lanes"] for each in seen["workers"] if each["url"] == url)
            return [lane["lane"] for lane in lanes if lane["role"] == "owner"]
        return None

    await fleet.wait_for(lanes_of_two)
    two.process.send_signal(signal.SIGSTOP)
    found = samples(request(one.port, "GET", "/metrics")[2])
    assert found["streamproc_lanes_without_owner",] > 0 and found["streamproc_in_group",] == 1

    await fleet.wait_for(lambda: get(one, "/api/v1/status")["complete"])
    (departure,) = get(one, "/api/v1/workers")["left"]
    found = samples(request(one.port, "GET", "/metrics")[2])
    assert found["streamproc_worker_left_timestamp_seconds", url] == departure["left_ms"] / 1000
    assert found["streamproc_lanes_without_owner",] == 0
    text = fleet.streamproc("status", "--url", f"http://127.0.0.1:{one.port}").stdout
    assert f"{url} left the group at 20" in text
    assert f"No standby for {found['streamproc_lanes_without_standby',]:.0f} lanes: graph" in text
    one.stop()


async def test_no_event_is_read_while_workers_differ_in_the_rules_for_events(fleet):
    one = fleet.start_worker("one")
    await fleet.wait_for(lambda: get(one, "/readyz").get("status") == "ok")
    fleet.add_settings('[jobs]\nreplace_whole = ["*"]')
    two = fleet.start_worker("two")

    def waiting_stages():
        with suppress(ConnectionError):
            found = samples(request(two.port, "GET", "/metrics")[2]).items()
            return {word for key, n in found if n and "lane_waiting" in key[0] for word in key}
        return set()

    await fleet.wait_for(lambda: {"ingest", "jobs"} <= waiting_stages())
    two.stop()
    one.stop()
