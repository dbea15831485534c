"""A state directory whose sink writes to a stand-in, driven through the command line."""

import json
import time
from itertools import count

from more_itertools import map_reduce

from streamproc.cli.sink_delivery import drain
from streamproc.config.loading import load_config
from streamproc.model.datasets import Dataset
from streamproc.sinks.catalog import open_catalog
from streamproc.state.folder import open_database
from tests.support.commands import json_lines, streamproc
from tests.support.deployment import PATIENCE_SECONDS
from tests.support.events import dataset, run_event

QUICK = {"backoff": "1ms", "linger": "20ms", "rate": 100_000, "patience": "60s"}

_times = count()


def makes(target, *sources, job=None):
    """A later run than any before. A source "a.b:x" gives its column x to the target's x."""
    named = [source.partition(":") for source in sources]
    columns = {column: [(name, column)] for name, _, column in named if column}
    at, inputs = next(_times), list(dict.fromkeys(name for name, _, _ in named))
    return run_event(
        inputs, [dataset(target, columns=columns)], job=job or target, run=f"r{at}", at=at
    )


def makes_nothing(target, job=None):
    event = makes(target, job=job)
    entry = {key: event["outputs"][0][key] for key in ("namespace", "name")} | {"inputs": []}
    event["job"]["facets"]["lineage"] = {"entries": [entry]}
    return event


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    return (
        "[" + ", ".join(map(_toml, value)) + "]" if isinstance(value, list) else json.dumps(value)
    )


def sink_toml(stand_in, **settings):
    table = QUICK | stand_in.settings(stand_in.token) | settings
    lines = (f"{key} = {_toml(value)}\n" for key, value in table.items() if value is not None)
    return "[[sinks]]\n" + "".join(lines)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


class Rig:
    """Runs commands on one state directory, with a configuration that has one sink."""

    def __init__(self, folder, stand_in):
        self.folder, self.stand_in = folder, stand_in
        self.state, self.config = folder / "state", folder / "sinks.toml"
        self.configure()

    def configure(self, before="", after="", **settings):
        self.config.write_text(f"{before}\n{sink_toml(self.stand_in, **settings)}{after}")

    @property
    def options(self):
        return "--state", str(self.state), "--config", str(self.config)

    def command(self, *words, exit_code=0):
        result = streamproc(*words, *self.options)
        assert result.exit_code == exit_code, result.output
        return result

    def file(self, events):
        path = self.folder / "events.jsonl"
        path.write_text("".join(json.dumps(event) + "\n" for event in events))
        return str(path)

    def run(self, *events, options=(), exit_code=0):
        return self.command("run", self.file(events), *options, exit_code=exit_code)

    def deliver(self, clock, *events, command=None, exit_code=0):
        """Do as `run` or a `sinks` command does, with the delivery loop on the given clock."""
        self.run(*events, options=["--no-sinks"])
        config = load_config(self.config)
        with open_database(self.state, config.worker.memory_mb) as database:
            assert drain(config, config.sinks, database, command, clock) == exit_code

    def json(self, *words, exit_code=0):
        return json.loads(self.command(*words, "--json", exit_code=exit_code).stdout)

    def status(self, index=0):
        return self.json("sinks", "status")["sinks"][index]

    def graph(self, where=None):
        """Its edges and column links, in the catalog's names."""
        config = load_config(self.config)
        catalog = open_catalog(config.sinks[0], config.name)
        edges, links = set(), set()
        rows = json_lines(streamproc("edges", *(where or self.options)).stdout)
        nodes = {Dataset(**edge[end]) for edge in rows for end in ("source", "target")}
        by_name = map_reduce(nodes, lambda node: node.name)
        catalog = catalog.among({node: by_name[node.name] for node in nodes})
        for edge in rows:
            source, target = (
                self.stand_in.name(catalog.name_of(Dataset(**edge[end])))
                for end in ("source", "target")
            )
            edges.add((source, target))
            links |= {
                (source, c["source"], target, c["target"]) for c in edge["columns"] if c["target"]
            }
        return edges, links

    def assert_equal(self):
        edges, links = self.graph()
        assert self.stand_in.edges() == edges
        if self.stand_in.has_columns:
            there = self.stand_in.links()
            assert there == links if self.stand_in.retracts_columns else there >= links
