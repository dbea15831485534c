"""Parsing one event, and short ways to look at the result."""

import gzip
import json

import pytest

from streamproc.config.settings import Limits
from streamproc.formats.parser import Parser
from streamproc.model.records import BadRecord
from tests.support.paths import CAPTURED

HIVE = "hive://metastore:9083"


def encode(event):
    return event if isinstance(event, bytes) else json.dumps(event).encode()


def parse(event, **limits):
    return Parser(HIVE, Limits(**limits)).parse(encode(event))


def report(event):
    (only,) = parse(event).reports
    return only


def rejection(event, **limits):
    """The cause and the message with which an event is rejected."""
    with pytest.raises(BadRecord) as raised:
        parse(event, **limits)
    return f"{raised.value.cause}: {raised.value}"


def links_of(inputs):
    return {
        each.source.name: [(link.source, link.target, link.kind) for link in each.links]
        for each in inputs
    }


def declared(*reports):
    return {
        lineage.target.name: links_of(lineage.inputs)
        for one in reports
        for lineage in one.facts.declared or ()
    }


def captured(name):
    """The events in a file that was captured from a real engine."""
    content = (CAPTURED / name).read_bytes()
    lines = (gzip.decompress(content) if name.endswith(".gz") else content).split(b"\n")
    if name == "hive.log.gz":
        return [line[line.index(b"{") :] for line in lines if b"LineageLogger: {" in line]
    return [line for line in lines if line]
