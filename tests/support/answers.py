"""Runs queries: on the stages in memory, and on a state directory by the command line."""

import json
from datetime import datetime

from streamproc.checks.drop import check
from streamproc.checks.findings import CheckTarget
from streamproc.config.loading import load_config
from tests.support.commands import streamproc
from tests.support.statements import HIVE_SETTINGS, as_lines

EXIT_CODES = {"safe": 0, "breaks": 1, "unknown": 3}


def settings(folder, text=""):
    (folder / "settings.toml").write_text(f"{text}\n{HIVE_SETTINGS}")
    return load_config(folder / "settings.toml")


def finding(pipeline, dataset, column=None, since_ms=None):
    return check(
        pipeline.graph.store, pipeline.config, CheckTarget(dataset, column, None), since_ms
    )


def verdict(pipeline, dataset, column=None, since_ms=None):
    return finding(pipeline, dataset, column, since_ms).verdict


def seconds(moment):
    return moment and datetime.fromisoformat(moment).timestamp()


class Folder:
    """A state directory with its configuration. Call it to run a command there."""

    def __init__(self, path, text=""):
        self.path = path
        self.configure(text)

    def configure(self, text):
        settings(self.path, text)

    def __call__(self, *arguments, **options):
        places = ("--state", self.path / "state", "--config", self.path / "settings.toml")
        return streamproc(*map(str, (*arguments, *places)), **options)

    def run(self, *events):
        """The edge changes that the events cause."""
        (file := self.path / "events.jsonl").write_text(as_lines(events))
        done = self("run", file)
        assert done.exit_code == 0, done.output
        return [json.loads(line) for line in done.stdout.splitlines()]

    def json(self, *arguments, exit_code=0):
        done = self(*arguments, "--json")
        assert done.exit_code == exit_code, done.output
        return json.loads(done.stdout)

    def check(self, *arguments):
        done = self("check", *arguments, "--json")
        answer = json.loads(done.stdout)
        assert done.exit_code == EXIT_CODES[answer["verdict"]], done.output
        return answer
