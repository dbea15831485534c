"""The loop that all catalogs share."""

import json
import sys

import pytest

from streamproc.model.lanes import GRAPH_LANE
from streamproc.stages.graph import history
from streamproc.state.rocks import Database
from streamproc.state.tables import State
from tests.support.catalogs.datahub_server import Gms
from tests.support.catalogs.marquez_server import Marquez
from tests.support.catalogs.rig import Rig, makes, makes_nothing, sink_toml, wait_for
from tests.support.commands import spawn, streamproc
from tests.support.serving import serving


@pytest.fixture
def rig(tmp_path):
    with Gms() as stand_in:
        yield Rig(tmp_path, stand_in)


def fan(count):
    return [makes(f"db.t{n}", "db.a:x") for n in range(count)]


def test_a_sink_that_is_down_holds_back_neither_the_graph_nor_another(rig):
    with Marquez() as other:
        other.outage = 503
        rig.configure(after=sink_toml(other, patience="1ms"))
        assert len(rig.run(*fan(3), exit_code=1).stdout.splitlines()) == 3
        rig.assert_equal()
        assert "Sink openlineage: retrying, backlog 3" in rig.command("status").stdout
        other.outage = None
        rig.run()
        assert len(other.edges()) == 3


def test_a_sink_that_outlived_the_history_gets_what_it_missed_and_no_more(rig):
    rig.configure(before='[limits]\nhistory = "0ms"')
    rig.run(*fan(3))
    rig.run(makes_nothing("db.t0"), makes("db.new", "db.a"), options=["--no-sinks"])
    rig.run(options=["--no-sinks"])
    with Database(rig.state, read_only=True) as database:
        assert not any(State(database.lane(GRAPH_LANE))[history.CHANGES].scan())
    rig.run()
    rig.assert_equal()
    assert rig.status()["writes"] == 3 + 2


def test_changes_are_coalesced_and_batched(rig):
    for source in "abc":
        rig.run(*(makes(f"db.t{n}", f"db.{source}") for n in range(130)), options=["--no-sinks"])
    rig.run()
    rig.assert_equal()
    assert (rig.status()["writes"], len(rig.stand_in.writes)) == (130, 4)  # 3, and keys


def test_another_url_gets_the_whole_graph(rig):
    rig.run(*fan(2))
    with Gms() as rig.stand_in:
        rig.configure()
        rig.run()
        rig.assert_equal()


def test_items_at_an_earlier_url_are_reported_until_they_are_withdrawn(rig):
    rig.run(*fan(2))
    old = rig.stand_in
    with Gms() as new:
        rig.configure(url=new.url)
        assert f"has left 2 items in {old.url}" in rig.run().stderr
        assert rig.status()["left_behind"] == {old.url: 2}
        rig.configure()
        rig.command("sinks", "withdraw", "--yes")
        rig.configure(url=new.url)
        assert "has left" not in rig.command("sinks", "resume").stderr
        assert (len(old.edges()), len(new.edges())) == (0, 2)
    rig.configure()
    assert "has left" in rig.run().stderr
    assert "has left" not in rig.command("sinks", "confirm").stderr


def test_a_sink_that_is_taken_out_of_the_configuration_is_reported(rig):
    rig.run(*fan(2))
    rig.configure(name="other")
    assert "keeps 2 items that nothing updates" in rig.run().stderr
    assert rig.status(1)["state"] == "not configured"
    rig.config.write_text("")
    assert "keeps 2 items that nothing updates" in rig.run().stderr
    for settings in ({}, {"name": "other"}):
        rig.configure(**settings)
        rig.command("sinks", "withdraw", "--yes")
    rig.config.write_text("")
    assert "keeps" not in rig.run().stderr and not rig.stand_in.edges()


@pytest.mark.parametrize(("status", "state"), [(500, "retrying"), (403, "paused")])
def test_a_catalog_that_takes_no_write_makes_no_dead_letter(rig, status, state):
    rig.stand_in.poison = {"proposals": status}
    rig.configure(patience="1ms")
    rig.run(*fan(40), exit_code=1)
    assert [rig.status()[key] for key in ("state", "backlog", "refused")] == [state, 40, 0]


def test_narrowing_the_patterns_removes_what_was_sent(rig):
    rig.configure(include=["db.*"])
    rig.run(makes("db.b", "db.a", "hr.pay"), makes("hr.copy", "db.a"), makes("db.c", "db.a"))
    assert len(rig.stand_in.edges()) == 2
    assert "hr." not in "".join(request.text for request in rig.stand_in.requests)
    rig.configure(include=["db.*"], exclude=["db.c"])
    rig.run()
    assert len(rig.stand_in.edges()) == 1
    assert rig.json("resolve", "hive://metastore:9083", "db.c")["sinks"] == {"datahub": None}


def test_the_deletion_limit_holds_all_of_a_mass_removal_until_it_is_confirmed(rig):
    rig.configure(max_removals=120)
    rig.run(*fan(250))
    rig.run(*(makes_nothing(f"db.t{n}") for n in range(240)), makes("db.new", "db.a"), exit_code=1)
    assert len(rig.stand_in.edges()) == 251
    assert (rig.status()["state"], rig.status()["held_removals"]) == ("braked", 240)
    assert rig.json("sinks", "plan")["removed_edges"] == 240
    rig.command("sinks", "repair", exit_code=1)
    assert len(rig.stand_in.edges()) == 251
    rig.command("sinks", "confirm")
    rig.assert_equal()


def test_small_removals_add_up_and_the_sink_continues_when_the_edges_return(rig):
    rig.configure(max_removals=2)
    rig.run(*fan(5))
    for n, exit_code in enumerate([0, 0, 1]):
        rig.run(makes_nothing(f"db.t{n}"), exit_code=exit_code)
    rig.run(makes("db.t2", "db.a:x"))
    assert rig.status()["state"] == "up to date"
    rig.assert_equal()


def test_a_retired_jobs_edges_leave_the_catalog(rig):
    rig.run(makes("db.b", "db.a", job="old"), makes("db.c", "db.a", job="new"))
    writes = len(rig.stand_in.writes)
    rig.command("jobs", "retire", "old", "--reason", "replaced", "--yes")
    assert len(rig.stand_in.writes) > writes
    rig.assert_equal()


def test_a_rebuild_and_an_import_tell_the_catalog_nothing(rig):
    events = fan(3)
    rig.run(*events)
    writes, backup = len(rig.stand_in.writes), str(rig.folder / "backup")
    rig.command("rewind", "--rebuild", "--force", "--yes")
    rig.command("sinks", "repair", exit_code=1)
    assert rig.status()["state"] == "waiting for the graph"
    rig.run(*events)
    rig.command("state", "export", backup)
    rig.state = rig.folder / "restored"
    rig.command("state", "import", backup, "--yes")
    rig.run()
    assert len(rig.stand_in.writes) == writes
    rig.assert_equal()


def test_run_delivers_while_its_input_is_open(rig):
    with spawn("run", "-", *rig.options) as process:
        process.stdin.write(json.dumps(fan(1)[0]).encode() + b"\n")
        process.stdin.flush()
        wait_for(rig.stand_in.edges)
        process.stdin.close()
        assert process.wait() == 0, process.stderr.read()


def test_serve_delivers_repairs_on_schedule_and_takes_commands(rig, tmp_path):
    gms, token_file = rig.stand_in, tmp_path / "token"
    token_file.write_text("stale\n")
    sink = sink_toml(gms, token={"file": str(token_file)}, repair_every="200ms")
    with serving(tmp_path, f'[web]\nadmin_token = "boss"\n{sink}') as server:

        def metric(name):
            return (
                f'streamproc_sink_{name}{{sink="datahub"}} 1.0'
                in server.request("GET", "/metrics")[2].decode()
            )

        server.request("POST", "/api/v1/lineage", json.dumps(fan(1)[0]))
        wait_for(lambda: metric("paused") and metric("backlog"))
        token_file.write_text(gms.token)
        wait_for(gms.edges)
        with gms.lock:
            gms.lose_an_item()
            assert not gms.edges()
        wait_for(gms.edges)

        command = ("sinks", "withdraw", "--yes", "--url", server.url)
        assert "admin_token" in streamproc(*command).stderr
        assert streamproc(*command, env={"STREAMPROC_TOKEN": "boss"}).exit_code == 0
        wait_for(lambda: b'"withdrawn"' in server.request("GET", "/api/v1/sinks")[2])
        assert not gms.edges()


async def test_a_fleet_delivers_through_the_loss_of_the_graphs_owner(rig, broker, tmp_path):
    from tests.support.deployment import Deployment

    fleet, gms = Deployment(broker.address, tmp_path), rig.stand_in
    fleet.add_settings(sink_toml(gms, max_removals=1))
    try:
        workers = [fleet.start_worker(name) for name in "ab"]

        def owner():
            ask = streamproc("status", "--json", "--url", f"http://127.0.0.1:{workers[0].port}")
            reports = json.loads(ask.stdout)["workers"] if ask.exit_code == 0 else []
            for report in reports if len(reports) == 2 else ():
                for lane in report["lanes"]:
                    if (lane["lane"], lane["role"], lane["phase"]) == ("graph", "owner", "running"):
                        return next(w for w in workers if report["url"].endswith(f":{w.port}"))
            return None

        async def send(*events):
            await fleet.produce(fleet.intake, [json.dumps(event).encode() for event in events])

        await fleet.wait_for(owner)
        gms.poison = {"db.t5": 400}
        await send(*fan(6))
        await fleet.wait_for(lambda: len(gms.edges()) == 5)
        (dead_letter,) = await fleet.read_at_least(fleet.dead_letters, 1)
        assert "refused by a catalog" in str(dead_letter)

        await send(*(makes_nothing(f"db.t{n}") for n in range(4)))
        first = await fleet.wait_for(owner)
        (other,) = (worker for worker in workers if worker is not first)
        where = ("--url", f"http://127.0.0.1:{other.port}")

        def is_braked():
            said = streamproc("sinks", "status", "--json", *where).stdout
            (sink,) = json.loads(said)["sinks"] if said else [{}]
            return sink.get("state") == "braked" and sink["items"] - sink["held_removals"] == 2

        await fleet.wait_for(is_braked)
        await fleet.wait_for(lambda: streamproc("sinks", "confirm", *where).exit_code == 0)
        await fleet.wait_for(lambda: len(gms.edges()) == 1)

        gms.hold = "db.fleeting"
        await send(makes("db.t4", "db.a:x", "db.fleeting"))
        await fleet.wait_for(gms.holding.is_set)
        first.kill()
        gms.hold = None
        await send(makes("db.t4", "db.a:x"))
        await fleet.wait_for(lambda: not any("fleeting" in source for source, _ in gms.edges()))
        assert len(gms.edges()) == 1
    finally:
        fleet.close()


PLUG_IN = """
from pathlib import Path
from streamproc.sinks import Catalog, Drift, Item, Rendering, SinkSettings

class Settings(SinkSettings, frozen=True, kw_only=True):
    folder: str

class Files(Catalog):
    settings_type = Settings
    def name_of(self, dataset): return {"file": dataset.name}
    async def probe(self): pass
    async def compare(self, write): return Drift()
    async def render(self, lineage):
        sources = tuple(each.source for job in lineage.jobs for each in job.inputs)
        return Rendering([Item(lineage.target.name, [each.name for each in sources], sources)])
    async def write(self, writes):
        for write in writes:
            Path(self.settings.folder, write.key).write_text(" ".join(write.body))
"""


def test_another_package_can_add_a_catalog_and_its_faults_stop_only_its_sink(
    rig, tmp_path, monkeypatch, caplog
):
    (tmp_path / "file_sink.py").write_text(PLUG_IN)
    (info := tmp_path / "file_sink-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: file-sink\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[streamproc.sinks]\nfiles = file_sink:Files\n")
    monkeypatch.syspath_prepend(tmp_path)
    rig.configure(after=f'[[sinks]]\ntype = "files"\nfolder = "{tmp_path / "out"}"\n')
    assert "its code failed; see the log" in rig.run(*fan(1), exit_code=1).stderr
    assert "FileNotFoundError" in caplog.text
    rig.assert_equal()
    (tmp_path / "out").mkdir()
    rig.run()
    assert (tmp_path / "out" / "db.t0").read_text() == "db.a"
    del sys.modules["file_sink"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('url = "http://x"', "sinks[0].type: missing key"),
        ('type = "datahbu"', "sinks[0].type: expected"),
        ('type = "datahub"\nulr = "http://x"', 'sinks[0].ulr: unknown key (did you mean "url"?)'),
        ('type = "openlineage"', "sinks[0]: needs a url"),
        ('type = "datahub"\nurl = "http://me:pw@x"', "no user, password or query"),
        ('type = "datahub"\nurl = "http://x"\nenv = "prod"', 'sinks[0].env: expected "PROD"'),
        (
            'type = "datahub"\nfile = "a"\n[[sinks]]\ntype = "datahub"\nfile = "b"',
            "two have the name",
        ),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, keys, message):
    (config := tmp_path / "wrong.toml").write_text(f"[[sinks]]\n{keys}\n")
    refused = streamproc("validate", str(config), "--offline")
    assert refused.exit_code == 2
    assert message in refused.stderr
    assert "pw@" not in refused.output


def test_another_deployment_name_moves_the_items(rig):
    rig.run(*fan(2))
    rig.configure(before='name = "other"')
    rig.run()
    live = [
        urn
        for (urn, name), value in rig.stand_in.aspects.items()
        if name == "status" and not value["removed"]
    ]
    assert ["streamproc,other," in urn for urn in live if "dataJob" in urn] == [True, True]
