"""What `streamproc topics` prints, with no broker."""

import json
import shlex

import pytest
from click.testing import CliRunner

from streamproc.cli import main
from streamproc.config.kafka import Kafka
from streamproc.config.settings import Config, Source
from streamproc.kafka.topic_specs import requirements_of
from tests.support.broker import free_port

VENICE = """
name = "lin"
[[sources]]
envelope = "venice"
store = "orders"
view = "byregion"
router_url = "http://router.example"
payload = "records"
records_topic = "rows"
[[sources]]
topic = "rows"
"""


@pytest.fixture
def topics(tmp_path):
    def run(*arguments, text=VENICE):
        (file := tmp_path / "streamproc.toml").write_text(text)
        return CliRunner().invoke(main, ["topics", "--config", str(file), *arguments])

    return run


def test_json_lists_every_right(topics):
    done = topics("--offline", "--json", "--principal", "User:w", "--send-principal", "User:s")
    acls = {
        (acl["principal"], acl["resource"], acl["name"] + "*" * acl["prefixed"]): acl["operations"]
        for acl in json.loads(done.stdout)["acls"]
    }
    assert acls["User:w", "topic", "orders_v*"] == ["Read"]
    assert acls["User:w", "topic", "rows"] == ["Read", "Write", "DescribeConfigs"]
    assert acls["User:w", "group", "lin"] == ["Read"]
    assert acls["User:w", "transactional-id", "lin-ingest-rows-changelog-*"] == ["Write"]
    assert [key for key in acls if key[0] == "User:s"] == [("User:s", "topic", "lin-intake")]
    assert '"orders_v*_byregion_mv", which was not seen, has 8 partitions' in done.stderr
    assert '"rows"' not in done.stderr


def test_the_table_and_the_commands_name_all_that_json_does(topics):
    document = json.loads(topics("--offline", "--json").stdout)
    table, script = topics("--offline").stdout, topics("--offline", "--commands").stdout
    for item in document["topics"] + document["acls"]:
        assert item["name"] in table.replace("*", " ").split() and item["name"] in script.split()
    assert "Faust needs no topic of its own" in table


def test_a_principal_stays_one_word_in_a_shell(topics):
    principal = "User:CN=O'Neil $HOME,O=A B"
    script = topics("--offline", "--commands", "--principal", principal).stdout
    assert shlex.split(script.splitlines()[-1])[-1] == principal


def test_it_prints_without_an_answer_from_kafka_but_cannot_create(topics):
    text = f'[kafka]\nbrokers = "127.0.0.1:{free_port()}"'
    printed = topics(text=text)
    assert printed.exit_code == 0 and "streamproc-intake" in printed.stdout
    assert "Cannot ask Kafka" in printed.stderr and "Assuming 3 brokers" in printed.stderr
    assert topics("--create", text=text).exit_code == 1


@pytest.mark.parametrize("arguments", ["--json --commands", "--create", "--principal app"])
def test_wrong_usage(topics, arguments):
    assert topics("--offline", *arguments.split()).exit_code == 2


@pytest.mark.parametrize(
    ("brokers", "setting", "replicas", "in_sync"),
    [(1, None, 1, None), (2, None, 2, "2"), (3, None, 3, "2"), (9, None, 3, "2"), (9, 5, 5, "2")],
)
def test_replication(brokers, setting, replicas, in_sync):
    needs = requirements_of(Config(kafka=Kafka(replicas=setting)), brokers, {}, 1)
    found = {(topic.replicas, topic.settings.get("min.insync.replicas")) for topic in needs.topics}
    assert found == {(replicas, in_sync)}


def test_a_stores_changelog_is_as_wide_as_its_last_version():
    source = Source(envelope="venice", store="orders", router_url="http://router.example")
    counts = {"orders_v9": 2, "orders_v10": 5, "orders_v11_other_mv": 7}
    widths = {
        t.name: t.partitions
        for t in requirements_of(Config(sources=(source,)), 1, counts, 1).topics
    }
    assert widths["streamproc-ingest-orders-changelog"] == 5
