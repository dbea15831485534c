"""The edges that forwarding itself makes: from a store, through its view, to the records topic."""

from streamproc.config.settings import Config, Source
from streamproc.envelopes.venice.topics import VeniceTopic
from streamproc.model.messages import Replaced
from streamproc.model.records import Incoming, Origin
from streamproc.model.reports import Facts, Input, Lineage, Report, digest_of_reports
from streamproc.naming.canonical import normalize
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table

_ANNOUNCED = Table("venice-topology", bytes, on_rebuild="clear")


def announce(
    config: Config, source: Source, record: Incoming, state: State, now_ms: int
) -> list[Replaced]:
    """Report the source's own edges, if they differ from those that this lane last reported."""
    reports = _reports(config, source, record.topic)
    digest = digest_of_reports(reports)
    if state[_ANNOUNCED].get(b"") == digest:
        return []
    state[_ANNOUNCED].put(b"", digest)
    claimant = text_key("source", config.name, source.id)
    return [Replaced(claimant, number_key(now_ms), reports, Origin.of(record), source.id)]


def _reports(config: Config, source: Source, topic: str) -> tuple[Report, ...]:
    """Describe the edges. No name includes a version, so that a swap changes no edge."""
    namespace = config.venice.namespace
    named = VeniceTopic.parse(topic) or VeniceTopic(topic, 0)
    store = normalize(namespace, named.store)
    read = store
    reports = []
    if named.view or named.change_capture:
        read = normalize(namespace, f"{named.store}.{named.view or 'cc'}")
        reports.append(
            _report(store.namespace, read.name, "venice", Lineage(read, (Input(store),)))
        )
    records = normalize(f"kafka://{config.kafka.brokers}", source.records_topic or "")
    reports.append(_report(config.name, source.id, "streamproc", Lineage(records, (Input(read),))))
    return tuple(reports)


def _report(job_namespace: str, job_name: str, engine: str, lineage: Lineage) -> Report:
    return Report(job_namespace, job_name, "", None, "whole", Facts(engine, declared=(lineage,)))
