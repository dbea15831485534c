"""The embedded runtime reads Kafka by plain fetches, and keeps its positions itself."""

import base64
import json
import subprocess

from aiokafka.admin import NewPartitions

from tests.support.broker import free_port
from tests.support.deployment import command, fold
from tests.support.events import run_event
from tests.support.venice.router import StandInRouter
from tests.support.venice.stores import Version


def feeds(target, partition=0):
    event = run_event(["db.a"], [target], job=target)
    return {"value": json.dumps(event).encode(), "partition": partition}


def targets(text):
    lines = text.splitlines(keepends=True)
    changes = [json.loads(line) for line in lines if line.endswith("\n")]
    return sorted(edge["target"]["name"] for edge in fold(changes).values())


async def test_run_reads_to_the_end_and_goes_on_from_there(fleet, tmp_path):
    topic = await fleet.create(fleet.topic("lineage"), 2)
    fleet.configure({"topic": topic})
    await fleet.produce(topic, [feeds("db.x"), feeds("db.y", 1)])
    first = fleet.streamproc("run", "--kafka", "--state", tmp_path / "state")
    assert (first.returncode, targets(first.stdout)) == (0, ["db.x", "db.y"])

    await fleet.produce(topic, [feeds("db.z"), b"broken"])
    second = fleet.streamproc("run", "--kafka", "--state", tmp_path / "state")
    assert (second.returncode, targets(second.stdout)) == (3, ["db.z"])
    assert "\n2 records\n" in second.stderr
    async with fleet.admin() as admin:
        assert fleet.name not in {group[0] for group in await admin.list_consumer_groups()}

    fleet.configure({"topic": fleet.topic("missing")})
    missing = fleet.streamproc("run", "--kafka")
    assert missing.returncode == 1 and "which does not exist" in missing.stderr


async def test_serve_follows_topics_partitions_and_versions_across_a_kill(fleet, tmp_path):
    out, records, topic = tmp_path / "out", tmp_path / "records", fleet.topic("lineage")

    def serve():
        arguments = ("--config", fleet.config, "--state", tmp_path / "s", "--records-out", records)
        with out.open("ab") as stdout:
            return subprocess.Popen(
                command("serve", *arguments, "--port", free_port()), stdout=stdout
            )

    def forwarded():
        lines = records.read_text().split("\n")[:-1] if records.exists() else []
        return [json.loads(base64.b64decode(json.loads(line)["value"])) for line in lines]

    with StandInRouter(fleet.topic("store"), partitions=1) as router:
        router.lists_versions = True
        store = {"envelope": "venice", "store": router.store, "view": "by", "payload": "records"}
        store |= {"router_url": router.url, "records_topic": "unused"}
        fleet.configure({"topic": topic}, store)
        one = Version(fleet, f"{router.store}_v1_by_mv", 1).push({"k": "batch 1"})
        await one.put("k", "rt 0", 0).send()
        process = serve()
        try:
            await fleet.wait_for(lambda: forwarded() == ["batch 1", "rt 0"])
            await fleet.produce(await fleet.create(topic), [feeds("db.x")])
            await fleet.wait_for(lambda: "db.x" in out.read_text())
            async with fleet.admin() as admin:
                await admin.create_partitions({topic: NewPartitions(2)})
            await fleet.produce(topic, [feeds("db.y", 1)])
            await fleet.wait_for(lambda: "db.y" in edges(tmp_path))
            process.kill()
            process.wait()

            await one.put("k", "rt 1, unread", 1).send()
            two = Version(fleet, f"{router.store}_v2_by_mv", 1).push({"k": "batch 2"})
            await two.put("k", "rt 1, unread", 1).put("k", "rt 2", 2).send()
            router.current_version = 2
            process = serve()
            await fleet.wait_for(lambda: "rt 2" in forwarded())
            process.terminate()
            assert process.wait() == 0
        finally:
            process.kill()
    first, second = ["batch 1", "rt 0", "rt 1, unread"], ["batch 2", "rt 1, unread", "rt 2"]
    assert forwarded() == first + second
    assert targets(out.read_text()) == ["db.x", "db.y", f"{router.store}.by", "unused"]


def edges(folder):
    return subprocess.run(
        command("edges", "--state", folder / "s"), capture_output=True, text=True
    ).stdout
