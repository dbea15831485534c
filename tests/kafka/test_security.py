"""A real broker as companies have it: TLS, SASL, short sessions, few rights, no transactions."""

import asyncio
import json
import os
import subprocess
from functools import partial

import pytest
import trustme
from aiokafka.admin import NewPartitions
from aiokafka.protocol.admin import CreateAclsRequest
from click.testing import CliRunner

from streamproc.cli import main
from streamproc.config.loading import load_config
from streamproc.kafka import aiokafka_connections
from streamproc.kafka.admin import open_admin
from streamproc.kafka.connection import connector
from streamproc.kafka.errors import KafkaFailure, LoginFailure, TopicError
from streamproc.kafka.reader import open_reader
from streamproc.kafka.writer import open_writer
from tests.support.broker import free_port, require_java_and_maven
from tests.support.fleet_events import event, reruns
from tests.support.secured_broker import (
    PASSWORD,
    SESSION_SECONDS,
    SecuredBroker,
    SecuredDeployment,
    TokenEndpoint,
    login,
    serve,
    token,
    write_identity,
)
from tests.support.venice.router import StandInRouter
from tests.support.venice.stores import Version, lineage, wait_for_targets

pytestmark = pytest.mark.broker

WRONG = f"{PASSWORD}-wrong"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    require_java_and_maven()
    broker = SecuredBroker(tmp_path_factory.mktemp("secured"))
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture
def fleet(secured, tmp_path):
    connector.cache_clear()  # as in a new process
    deployment = SecuredDeployment(secured.address, tmp_path)
    yield deployment
    deployment.close()


@pytest.fixture
def endpoint():
    with TokenEndpoint() as server:
        serve(server)
        yield server
        server.shutdown()


async def cli(fleet, *arguments, **options):
    """In this process, which is quicker, and on a thread, since a command has its own loop."""
    arguments = [*arguments, "--config", str(fleet.config)]
    invoke = partial(CliRunner().invoke, main, arguments, catch_exceptions=False, **options)
    done = await asyncio.to_thread(invoke)
    assert PASSWORD not in done.output and "eyJ" not in done.output  # how every JWT begins
    return done


async def send(fleet, events):
    (file := fleet.folder / "events.jsonl").write_bytes(b"\n".join(events))
    return await cli(fleet, "send", str(file))


def in_file(path, text):
    path.with_suffix(".new").write_text(f"{text}\n")
    path.with_suffix(".new").replace(path)
    return {"file": str(path)}


def oidc(endpoint, secret):
    keys = {"token_url": endpoint.url, "client_id": "lineage", "client_secret": secret}
    return {"mechanism": "OAUTHBEARER", "scope": "kafka", **keys}


def by_callable(name):
    return {"mechanism": "OAUTHBEARER", "token_callable": f"tests.support.secured_broker:{name}"}


async def commit_and_read(fleet):
    kafka, topic = load_config(fleet.config).kafka, await fleet.create(fleet.topic("data"))
    async with open_admin(kafka) as admin, open_writer(kafka, fleet.name) as writer:
        assert await admin.partition_counts([topic]) == {topic: 1}
        await writer.commit({(topic, 0): [(None, b"value", (), None)]})
    async with open_reader(kafka, topic, 0) as reader:
        reader.seek(0)
        assert [record.value for record in await reader.read_toward(1)] == [b"value"]


async def test_tls(fleet, secured):
    fleet.connect(secured.at("TLS"), tls={"ca_file": secured.ca_file})
    await commit_and_read(fleet)


@pytest.mark.parametrize(
    "sasl",
    [
        login(),
        login(mechanism="SCRAM-SHA-256"),
        login(mechanism="SCRAM-SHA-512"),
        by_callable("token_and_expiry"),
        by_callable("awaited_token") | {"extensions": {"logicalCluster": "lkc-1"}},
    ],
    ids=["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "callable", "async callable"],
)
async def test_sasl(fleet, secured, sasl):
    fleet.connect(secured.at("SASL"), tls={"ca_file": secured.ca_file}, sasl=sasl)
    await commit_and_read(fleet)


async def test_a_token_from_a_file(fleet, secured, tmp_path):
    sasl = {"mechanism": "OAUTHBEARER", "token": in_file(tmp_path / "token", token())}
    fleet.connect(secured.at("SASL"), tls={"ca_file": secured.ca_file}, sasl=sasl)
    await commit_and_read(fleet)


async def test_a_rotated_client_certificate_is_used_by_the_next_connection(
    fleet, secured, tmp_path
):
    identity = write_identity(trustme.CA(), tmp_path / "client.pem", PASSWORD)
    tls = {"ca_file": secured.ca_file, "cert_file": identity, "key_password": PASSWORD}
    fleet.connect(secured.at("MUTUAL"), tls=tls)
    kafka = load_config(fleet.config).kafka
    with pytest.raises((TopicError, KafkaFailure), match=r"kafka\.tls\.cert_file"):
        async with open_admin(kafka):
            pass
    write_identity(secured.authority, tmp_path / "client.pem", PASSWORD)
    async with open_admin(kafka) as admin:
        assert await admin.broker_count() == 1
    await commit_and_read(fleet)


async def test_a_rotated_client_secret_is_used_for_the_next_token(
    fleet, secured, endpoint, tmp_path
):
    endpoint.expires_in = 0
    sasl = oidc(endpoint, in_file(tmp_path / "secret", endpoint.secret))
    fleet.connect(secured.at("SASL"), tls={"ca_file": secured.ca_file}, sasl=sasl)
    kafka = load_config(fleet.config).kafka
    async with open_admin(kafka):
        endpoint.secret = "the next"
    with pytest.raises(LoginFailure, match="HTTP 401"):
        async with open_admin(kafka):
            pass
    in_file(tmp_path / "secret", endpoint.secret)
    async with open_admin(kafka) as admin:
        assert await admin.broker_count() == 1


async def test_each_wrong_way_to_connect_is_named(fleet, secured, endpoint, tmp_path):
    trusted, stranger = {"ca_file": secured.ca_file}, str(tmp_path / "stranger.pem")
    trustme.CA().cert_pem.write_to_path(stranger)
    locked = write_identity(secured.authority, tmp_path / "locked.pem", PASSWORD)
    (junk := tmp_path / "junk.pem").write_text(PASSWORD)
    for listener, tls, sasl, message in [
        ("TLS", {"ca_file": stranger}, None, "has a certificate that is not trusted"),
        ("TLS", {}, None, "give its authority in kafka.tls.ca_file"),
        ("TLS", {"ca_file": str(junk)}, None, "holds no PEM certificate"),
        ("TLS", None, None, "if it needs TLS, add [kafka.tls]"),
        ("TLS", trusted, login(), "takes no SASL on this port"),
        ("MUTUAL", trusted, None, "kafka.tls.cert_file"),
        ("MUTUAL", trusted | {"cert_file": locked}, None, "needs its key_password"),
        ("BRIEF", trusted, login(), "check that this port takes TLS"),
        ("BRIEF", None, login(mechanism="SCRAM-SHA-256"), "does not offer SCRAM-SHA-256"),
        ("SASL", trusted, None, "if it needs SASL, add [kafka.sasl]"),
        ("SASL", trusted, login(password=WRONG), "refused the PLAIN credentials"),
        ("SASL", trusted, login("root", WRONG, "SCRAM-SHA-512"), "refused the SCRAM-SHA-512"),
        ("SASL", trusted, login(password={"file": f"{junk}x"}), "kafka.sasl.password: cannot read"),
        ("SASL", trusted, oidc(endpoint, WRONG), "refused to give a token, with HTTP 401"),
        ("SASL", trusted, by_callable("expired_token"), "refused the OAUTHBEARER token"),
        ("SASL", trusted, by_callable("no_token"), "no_token raised PermissionError"),
        ("SASL", trusted, by_callable("absent"), "absent cannot be imported"),
    ]:
        fleet.connect(secured.at(listener), tls=tls, sasl=sasl)
        done = await cli(fleet, "validate", "--kafka")
        assert (done.exit_code, message in done.stderr) == (1, True), (message, done.stderr)


def test_a_worker_does_not_wait_for_credentials_that_never_worked(fleet, secured):
    fleet.connect(secured.at("BRIEF"), sasl=login(password=WRONG))
    worker = fleet.start_worker()
    assert worker.exit_code() == 1
    assert "refused the PLAIN credentials; check [kafka.sasl]" in worker.log
    assert PASSWORD not in worker.log and "Traceback" not in worker.log


async def test_all_of_a_workers_clients_share_one_oidc_token(fleet, secured, endpoint):
    tls, events = {"ca_file": secured.ca_file}, reruns(20)
    fleet.connect(secured.at("SASL"), tls=tls, sasl=oidc(endpoint, endpoint.secret), partitions=1)
    await fleet.produce(await fleet.create(fleet.intake), events)
    worker = fleet.start_worker()
    await fleet.wait_for_graph(fleet.embedded_graph(events))
    worker.stop()
    assert endpoint.forms == [{"grant_type": ["client_credentials"], "scope": ["kafka"]}]


@pytest.mark.parametrize("share", [0.8, 1000], ids=["replaced in time", "cut off by the broker"])
async def test_a_transaction_outlives_its_sessions(fleet, secured, monkeypatch, share):
    monkeypatch.setattr(aiokafka_connections, "SESSION_SHARE", share)
    fleet.connect(secured.at("BRIEF"), sasl=login())
    kafka, topic = load_config(fleet.config).kafka, await fleet.create(fleet.topic("data"))
    async with open_writer(kafka, fleet.name) as writer:
        write = writer.write

        async def slowly(outbox):
            for _ in range(2):
                ends = await write(outbox)
                await asyncio.sleep(SESSION_SECONDS + 0.1)
            return ends

        monkeypatch.setattr(writer, "write", slowly)
        await writer.commit({(topic, 0): [(None, b"a", (), None), (None, b"b", (), None)]})
    assert [value for _, value, _ in await fleet.read_at_least(topic, 4)] == [b"a", b"b"] * 2


async def test_a_client_that_never_retries_outlives_its_session(fleet, secured):
    fleet.connect(secured.at("BRIEF"), sasl=login())
    async with open_admin(load_config(fleet.config).kafka) as admin:
        assert await admin.broker_count() == 1
        await asyncio.sleep(SESSION_SECONDS + 0.1)
        assert await admin.broker_count() == 1


async def test_a_worker_goes_on_through_expiring_sessions_and_a_rotation(fleet, secured, tmp_path):
    password, events = tmp_path / "password", reruns(120)
    fleet.connect(secured.at("BRIEF"), sasl=login(password=in_file(password, PASSWORD)))
    await fleet.create(fleet.intake, 1)
    worker = fleet.start_worker()

    async def send_events(start, stop):
        for line in events[start:stop]:
            await fleet.produce(fleet.intake, [line])
            await asyncio.sleep(SESSION_SECONDS / 20)
        await fleet.wait_for_graph(fleet.embedded_graph(events[:stop]))

    await send_events(0, 1)
    await send_events(1, 80)
    in_file(password, WRONG)
    await fleet.wait_for(lambda: "refused the PLAIN credentials" in worker.log)
    await fleet.produce(fleet.intake, events[80:110])
    in_file(password, PASSWORD)
    await send_events(110, 120)
    worker.stop()
    assert PASSWORD not in worker.log


RESOURCES = {"--topic": 2, "--group": 3, "--transactional-id": 5}
OPERATIONS = {"Read": 3, "Write": 4, "DescribeConfigs": 10}
LITERAL, PREFIXED, ALLOW = 3, 4, 3


async def run_as_administrator(fleet, script):
    """A real shell reads the script. What Kafka's tools would then send, the test sends."""
    tools = ("kafka-topics.sh", "kafka-acls.sh")
    echoes = "".join(f'{tool}() {{ printf "%s\\t" "$@"; echo; }}\n' for tool in tools)
    env = {"PATH": os.environ["PATH"]}
    lines = subprocess.check_output(["bash", "-euc", echoes + script], text=True, env=env)
    async with fleet.admin() as admin:
        for words in (line.split("\t") for line in lines.splitlines()):

            def after(option, words=words):
                return [words[at + 1] for at, word in enumerate(words) if word == option]

            if "--create" in words:
                assert after("--replication-factor") == ["1"]
                settings = dict(setting.split("=") for setting in after("--config"))
                await fleet.create(*after("--topic"), int(*after("--partitions")), settings)
            elif "--alter" in words:
                grown = NewPartitions(int(*after("--partitions")))
                await admin.create_partitions({after("--topic")[0]: grown})
            for operation in after("--operation"):
                (option,) = RESOURCES.keys() & words
                pattern = PREFIXED if after("--resource-pattern-type") == ["prefixed"] else LITERAL
                resource = (RESOURCES[option], *after(option), pattern)
                entry = (*after("--allow-principal"), "*", OPERATIONS[operation], ALLOW)
                reply = await admin._send_request(CreateAclsRequest(*resource, *entry))
                assert reply.creation_responses[0][0] == 0


def remedies(message):
    return "\n".join(line.partition("; run: ")[2] for line in message.splitlines())


async def until_valid(fleet):
    async def valid():  # a broker learns of an ACL a moment after it is stored
        return (await cli(fleet, "validate", "--kafka")).exit_code == 0

    await fleet.wait_for(valid)


async def grow_as_told(fleet, worker):
    await fleet.wait_for(lambda: "kafka-topics.sh" in worker.log)
    await run_as_administrator(fleet, worker.log.split("Run `")[1].partition("`")[0])


async def test_a_fleet_runs_on_just_what_was_printed(fleet, secured):
    source, view = await fleet.create(fleet.topic("in"), 2), await fleet.create(fleet.topic("view"))
    out, tls = fleet.topic("out"), {"ca_file": secured.ca_file}
    sources = [{"topic": source}, {"topic": view, "payload": "records", "records_topic": out}]
    fleet.connect(secured.at("SASL"), *sources, tls=tls, sasl=login("app"))
    printed = await cli(fleet, "topics", "--commands", "--send-principal", "User:sender")
    await run_as_administrator(fleet, printed.stdout)
    await until_valid(fleet)
    worker, events = fleet.start_worker(), [event(w, [f"raw.{w}"], f"mart.{w}") for w in "abcd"]
    await fleet.produce(source, [events[0], b"not an event"])
    await fleet.produce(view, [b"forwarded"])
    await fleet.wait_for_graph(fleet.embedded_graph(events[:1]))
    assert len(await fleet.read_at_least(out, 1)) == 1
    assert len(await fleet.read_at_least(fleet.dead_letters, 1)) == 1

    (file := fleet.folder / "event.json").write_bytes(events[1])
    refused = await cli(fleet, "send", str(file), "--topic", source)
    assert refused.exit_code == 1
    assert f"--topic {source} --operation Write --allow-principal User:app" in refused.stderr
    fleet.connect(secured.at("SASL"), *sources, tls=tls, sasl=login("sender"))
    assert (await send(fleet, events[1:2])).exit_code == 0

    async with fleet.admin() as admin:
        await admin.create_partitions({source: NewPartitions(3)})
    await fleet.wait_for(lambda: "kafka-topics.sh" in worker.log)
    await fleet.produce(source, [{"value": events[2], "partition": 0}])
    await fleet.wait_for_graph(fleet.embedded_graph(events[:3]))
    await fleet.produce(source, [{"value": events[3], "partition": 2}])
    await grow_as_told(fleet, worker)
    await fleet.wait_for_graph(fleet.embedded_graph(events))

    async def offsets_are_published():
        async with fleet.admin() as admin:
            return source in {
                at.topic for at in await admin.list_consumer_group_offsets(fleet.name)
            }

    await fleet.wait_for(offsets_are_published)
    worker.stop()
    assert "authoriz" not in worker.log.lower()


async def test_a_venice_store_is_followed_on_just_what_was_printed(fleet, secured):
    with StandInRouter(fleet.topic("store"), value_schemas={1: '"string"'}, partitions=1) as router:
        source = {
            "name": "s",
            "envelope": "venice",
            "store": router.store,
            "router_url": router.url,
        }
        tls = {"ca_file": secured.ca_file}
        fleet.connect(secured.at("SASL"), source, tls=tls, sasl=login("app"), partitions=1)
        await Version(fleet, f"{router.store}_v1").push({"k": lineage("a")}).send()
        await run_as_administrator(fleet, (await cli(fleet, "topics", "--commands")).stdout)
        await until_valid(fleet)
        worker = fleet.start_worker()
        await wait_for_targets(fleet, "a")

        wider = Version(fleet, f"{router.store}_v2", 2).push(
            {"k": lineage("a")}, {"l": lineage("b")}
        )
        await wider.send()
        router.current_version = 2
        await grow_as_told(fleet, worker)
        await wait_for_targets(fleet, "ab")
        worker.stop()


async def test_each_missing_topic_or_right_comes_with_the_command_that_fixes_it(fleet, secured):
    store = fleet.topic("orders")
    await fleet.create(f"{store}_v7", 3)
    router = f"http://127.0.0.1:{free_port()}"  # the worker stops before it asks
    fleet.connect(
        secured.at("BRIEF"),
        {"envelope": "venice", "store": store, "router_url": router},
        sasl=login("app"),
    )
    script = (await cli(fleet, "topics", "--commands")).stdout.splitlines()
    withheld = [
        line
        for line in script
        for words in (
            f"--create --if-not-exists --topic {fleet.dead_letters} ",
            f"--add --topic {fleet.edges} ",
            f"--add --topic {store}_v --resource-pattern-type prefixed",
            f"--transactional-id {fleet.name}-jobs-changelog-",
            "--group",
        )
        if words in line
    ]
    assert len(withheld) == 5
    in_part = [line for line in withheld if fleet.edges in line]
    in_part = [line.replace("--operation Write", "--operation Read") for line in in_part]
    await run_as_administrator(fleet, "\n".join(sorted({*script, *in_part} - {*withheld})))

    async def only_those_are_named():
        done = await cli(fleet, "validate", "--kafka")
        return done.stderr.count("; run: ") == 5 and done

    done = await fleet.wait_for(only_those_are_named)
    assert done.exit_code == 1
    assert f'lacks Write on the topic "{fleet.edges}"' in done.stderr
    worker = fleet.start_worker()
    assert worker.exit_code() == 1
    assert "is missing, and Kafka does not let this client create it" in worker.log
    assert remedies(worker.log).split() == remedies(done.stderr).split()
    await run_as_administrator(fleet, remedies(done.stderr))

    async def growth_is_named():  # the store could not be seen before
        done = await cli(fleet, "validate", "--kafka")
        return "needs 3 partitions" in done.stderr and "lacks" not in done.stderr and done

    await run_as_administrator(fleet, remedies((await fleet.wait_for(growth_is_named)).stderr))
    await until_valid(fleet)


async def test_topics_creates_what_it_prints_and_validate_then_passes(fleet):
    fleet.configure({"name": "s", "topic": await fleet.create(fleet.topic("source"), 3)})
    assert (await cli(fleet, "validate", "--kafka")).exit_code == 1
    topics = json.loads((await cli(fleet, "topics", "--json")).stdout)["topics"]
    assert (await cli(fleet, "topics", "--create")).stdout.count("Created") == len(topics) == 9
    assert [await fleet.partitions(t["name"]) for t in topics] == [t["partitions"] for t in topics]
    assert await fleet.partitions(fleet.topic("ingest-s-changelog")) == 3
    assert "Created" not in (await cli(fleet, "topics", "--create")).stdout
    assert (await cli(fleet, "validate", "--kafka")).exit_code == 0

    fleet.configure(replicas=3, edges_topic=fleet.topic("more"))
    refused = await cli(fleet, "topics", "--create")
    assert refused.exit_code == 1 and "replication factor of 3" in refused.stderr
    assert (
        "has a replication factor of 1, not 3" in (await cli(fleet, "validate", "--kafka")).stderr
    )


async def test_a_transaction_timeout_that_the_broker_refuses_is_named(fleet):
    assert (await cli(fleet, "topics", "--create")).exit_code == 0
    await until_valid(fleet)
    fleet.configure(transaction_timeout="61s")
    done, worker = await cli(fleet, "validate", "--kafka"), fleet.start_worker()
    assert (done.exit_code, worker.exit_code()) == (1, 1)
    for message in (done.stderr, worker.log):
        assert "kafka.transaction_timeout is above the brokers' transaction.max.timeout" in message


async def test_the_right_that_kafka_needed_before_2_8_is_named(fleet, secured, monkeypatch):
    assert "IdempotentWrite" in (await cli(fleet, "topics", "--commands")).stdout
    assert (await cli(fleet, "topics", "--create")).exit_code == 0
    await until_valid(fleet)
    monkeypatch.setattr(secured.hubs, "denies_idempotence", True)
    fleet.connect(secured.hubs.address)
    done = await cli(fleet, "validate", "--kafka")
    assert done.exit_code == 1 and "--add --cluster --operation IdempotentWrite" in done.stderr
    refused = await send(fleet, reruns(4))
    assert refused.exit_code == 1 and "validate --kafka" in refused.stderr


@pytest.mark.parametrize("refuses_coordinator", [False, True])
async def test_without_transactions_only_the_worker_is_refused(fleet, secured, refuses_coordinator):
    secured.hubs.refuses_coordinator = refuses_coordinator
    fleet.connect(secured.hubs.address, partitions=1)
    done, worker = await cli(fleet, "validate", "--kafka"), fleet.start_worker()
    assert (done.exit_code, worker.exit_code()) == (1, 1)
    for message in (done.stderr, worker.log):
        assert "has no transactions" in message
        assert "`streamproc run --kafka` or `streamproc serve`" in message
    assert not await fleet.partitions(fleet.intake)

    events, kafka = reruns(4), load_config(fleet.config).kafka
    assert (await send(fleet, events)).exit_code == 0
    async with open_admin(kafka) as admin, open_reader(kafka, fleet.intake, 0) as reader:
        assert await admin.partition_counts([fleet.intake, "absent"]) == {fleet.intake: 1}
        reader.seek(0)
        records = await reader.read_toward((await reader.span()).stop)
    assert [json.loads(record.value) for record in records] == [json.loads(each) for each in events]
