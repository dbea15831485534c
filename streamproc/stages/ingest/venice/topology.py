"""The edges that forwarding itself makes: from a store, through its view, to the records topic."""

from streamproc.config.settings import Config, Source
from streamproc.envelopes.venice.topics import VeniceTopic
from streamproc.model.digests import digest_of
from streamproc.model.messages import Replaced
from streamproc.model.records import Incoming, Origin
from streamproc.model.reports import Facts, Input, Lineage, Report
from streamproc.naming.canonical import normalize
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table

_ANNOUNCED = Table("venice-topology", bytes, on_rebuild="clear")


def announce(
    config: Config, source: Source, record: Incoming, state: State, now_ms: int
) -> list[Replaced]:
    """Nothing, unless the edges differ from those that this lane last announced."""
    reports = _reports(config, source, record.topic)
    if state[_ANNOUNCED].get(b"") == (digest := digest_of(reports)):
        return []
    state[_ANNOUNCED].put(b"", digest)
    claimant = text_key("source", config.name, source.id)
    return [Replaced(claimant, number_key(now_ms), reports, Origin.of(record), source.id)]


def _reports(config: Config, source: Source, topic: str) -> tuple[Report, ...]:
    """No name holds a version, so that a swap changes no edge."""
    namespace = config.venice.namespace
    named = VeniceTopic.parse(topic) or VeniceTopic(topic, 0)
    store = read = normalize(namespace, named.store)
    steps = []
    if view := named.view or (named.change_capture and "cc"):
        read = normalize(namespace, f"{named.store}.{view}")
        steps.append((store.namespace, read.name, "venice", Lineage(read, (Input(store),))))
    records = normalize(f"kafka://{config.kafka.brokers}", source.records_topic or "")
    steps.append((config.name, source.id, "streamproc", Lineage(records, (Input(read),))))
    return tuple(
        Report(job_namespace, job, "", None, "whole", Facts(engine, declared=(lineage,)))
        for job_namespace, job, engine, lineage in steps
    )
