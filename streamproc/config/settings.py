"""`Config`, the root of the configuration, with its `[limits]` and `[[sources]]`."""

import re
from typing import Annotated, Literal

from msgspec import Meta, field

from streamproc.config.alerts import Alerts
from streamproc.config.goals import Goals
from streamproc.config.health import Health
from streamproc.config.kafka import Kafka
from streamproc.config.rules import DatasetRule, JobRules, Naming
from streamproc.config.scopes import Scope, check_scopes
from streamproc.config.section import Positive, Section, TopicName
from streamproc.config.sinks import Sink
from streamproc.config.web import Web
from streamproc.config.worker import Worker
from streamproc.envelopes.venice.topics import VeniceTopic, topic_suffix
from streamproc.model.times import Duration

KIB = 1024
MIB = 1024 * KIB

INTAKE = "intake"
"""The source of events from HTTP, files and `send`, which are not expected to have a position."""


class Limits(Section, frozen=True):
    """The `[limits]` table: how large an event may be, and how long things are kept."""

    event_bytes: Positive = 64 * MIB
    """The size of one event, after assembly and decompression."""
    json_depth: Positive = 200
    """The nesting of an event."""
    column_links: Positive = 1_000_000
    """The column links of an event."""
    name_bytes: Annotated[int, Meta(gt=0, le=8 * KIB)] = 4 * KIB
    """The size of a namespace, dataset name, job name or run id. Keys cannot be chunked."""
    time_ahead: Duration = Duration("24h")
    """How far in the future an event's time may be."""
    chunk_buffer_bytes: Positive = 512 * MIB
    """The size of a partition's unfinished chunks."""
    chunk_age: Duration = Duration("24h")
    """How long unfinished chunks are kept."""
    run_memory: Duration = Duration("7d")
    """How long a run is remembered after its last event arrives."""
    history: Duration = Duration("400d")
    """How long edge changes are kept, and how far a job's runs go back from its newest."""
    reads: Duration = Duration("400d")
    """How long a dataset's readers and column names outlast the last run that named it."""
    writes: Duration = Duration("400d")
    """How long a partition's last write is evidence, from its arrival."""
    outcome_log: Positive = 200_000
    """The entries of each ingest lane's log: one a batch, and one a run of other outcomes."""
    dead_letter_age: Duration = Duration("30d")
    """How long dead letters are kept."""
    traversal_nodes: Positive = 10_000
    """The nodes in one answer, which is then marked as truncated."""

    @property
    def names_ms(self) -> int:
        """As `reads`, for a dataset with no readers. Once forgotten it is unknown, never safe."""
        return min(self.reads.ms, Duration("90d").ms)


class Hive(Section, frozen=True):
    """The `[hive]` table."""

    namespace: str = "hive://default"
    """The namespace of the tables in Hive's records, which name no cluster."""


class Sql(Section, frozen=True):
    """The `[sql]` table: defaults for SQL whose record or file does not say these itself."""

    dialect: str | None = None
    namespace: str | None = None
    """The server, as events name it. Without one, it is the dialect's unnamed server."""
    database: str | None = None
    schema: str | None = None


class Venice(Section, frozen=True):
    """The `[venice]` table."""

    namespace: str = "venice://default"
    """The namespace of Venice's stores as datasets."""


class Source(Section, frozen=True):
    """One `[[sources]]` entry: a topic to read, or a Venice store to follow."""

    topic: TopicName = ""
    """The topic to read. Empty if the source follows a `store`."""
    name: TopicName | None = None
    """The name under which its state is stored, by default the topic's without a store's version.
    """
    envelope: Literal["plain", "venice"] = "plain"
    """Where positions and chunks come from: the `sp-*` headers, or Venice's envelope."""
    payload: Literal["lineage", "records"] = "lineage"
    """Whether records are parsed as lineage, or forwarded as they are."""
    records_topic: TopicName | None = None
    """The topic to forward records to."""
    hive: Hive | None = None
    """Replaces the top-level `[hive]` for this source."""
    expire_after: Duration | None = None
    """Replaces the top-level `expire_after` for this source."""

    # The rest are Venice's. `_VENICE_KEYS` relies on `store` being the first of them.
    store: TopicName | None = None
    """The store to follow from version to version, in place of `topic`."""
    view: TopicName | None = None
    """Read this materialized view of the store, instead of its version topic."""
    change_capture: bool = False
    """Read the store's change-capture topic, instead of its version topic."""
    on_swap: Literal["auto", "continue", "resync"] = "auto"
    """Whether a new version is read in full if its push has records, never, or always."""
    upstream_partitions: Positive | None = None
    """The store's partition count, if it has Venice's default partitioner."""
    key_schema: str | None = None
    """The Avro schema of keys, as JSON text."""
    value_schemas: dict[Positive, str] = field(default_factory=dict)
    """The Avro schemas of values, by id."""
    router_url: Annotated[str, Meta(pattern=r"^https?://[^\s/]+\S*\Z")] | None = None
    """A Venice router, which tells the current version and what the three keys above leave out."""

    def __post_init__(self) -> None:
        if self.payload == "records" and not self.records_topic:
            raise ValueError('payload = "records" needs a records_topic')
        if self.payload != "records" and self.records_topic:
            raise ValueError('records_topic needs payload = "records"')
        if bool(self.topic) == bool(self.store):
            raise ValueError("needs either a topic or, to follow Venice's versions, a store")
        if self.envelope == "venice":
            self._check_venice()
        else:
            for key in _VENICE_KEYS:
                if getattr(self, key) not in _UNSET:
                    raise ValueError(f'{key} needs envelope = "venice"')

    def _check_venice(self) -> None:
        from streamproc.envelopes.venice.avro import check_schema  # slow to import

        if (self.view or self.change_capture) and not self.store:
            raise ValueError("view and change_capture go with a store, not with a topic")
        if self.view and self.change_capture:
            raise ValueError("a source reads a view or change_capture, not both")
        if self.router_url and not self.venice_store:
            raise ValueError("router_url needs a topic that names its store, as in orders_v3")
        if not self.router_url and not (self.key_schema and self.value_schemas):
            raise ValueError("needs key_schema and value_schemas, or a router_url to look them up")
        schemas = {f"value_schemas.{number}": text for number, text in self.value_schemas.items()}
        for key, text in {"key_schema": self.key_schema, **schemas}.items():
            try:
                if text is not None:
                    check_schema(text)
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None

    @property
    def id(self) -> str:
        """The name under which its state is stored."""
        return self.name or self.topic_pattern.replace("_v*", "")

    @property
    def venice_store(self) -> str | None:
        """The store that it follows, or that its topic's name implies."""
        named = VeniceTopic.parse(self.topic)
        return self.store or (named.store if named else None)

    @property
    def topic_pattern(self) -> str:
        """Its topic, with a star for the version where it follows a store."""
        return self.topic or f"{self.store}_v*{topic_suffix(self.view, self.change_capture)}"

    def topic_of_version(self, version: int) -> str:
        return self.topic_pattern.replace("*", str(version))

    def version_of(self, topic: str) -> int | None:
        """The store version that a topic belongs to, or None if it is not of this `store`."""
        match = re.fullmatch(re.escape(self.topic_pattern).replace(r"\*", "([0-9]{1,9})"), topic)
        return int(match[1]) if match and self.store else None

    def reads(self, topic: str) -> bool:
        return topic == self.topic or self.version_of(topic) is not None


_VENICE_KEYS = Source.__struct_fields__[Source.__struct_fields__.index("store") :]
_UNSET: tuple[object, ...] = (None, False, "auto", "continue", {})


class Config(Section, frozen=True):
    """The whole configuration. `Config()` has every default."""

    name: TopicName = "streamproc"
    """The deployment's name: its consumer group, and the prefix of its internal topics."""
    expire_after: Duration | None = None
    """The expiry of lineage, for sources that set none, and for files and the intake."""
    kafka: Kafka = Kafka()
    worker: Worker = Worker()
    web: Web = Web()
    hive: Hive = Hive()
    sql: Sql = Sql()
    venice: Venice = Venice()
    naming: Naming = field(default_factory=Naming)
    jobs: JobRules = JobRules()
    datasets: tuple[DatasetRule, ...] = ()
    scopes: dict[str, Scope] = field(default_factory=dict)
    limits: Limits = Limits()
    sources: tuple[Source, ...] = ()
    sinks: tuple[Sink, ...] = ()
    goals: Goals = Goals()
    health: Health = Health()
    alerts: Alerts = Alerts()

    def __post_init__(self) -> None:
        sources = self.all_sources
        for what, names in (
            ("name", [source.id for source in sources]),
            ("topic", [source.topic_pattern for source in sources]),
        ):
            if repeated := sorted({name for name in names if names.count(name) > 1}):
                raise ValueError(f'sources: two have the {what} "{repeated[0]}"')
        names = [sink.name for sink in self.sinks]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'sinks: two have the name "{repeated[0]}"; give each a name')
        check_scopes(self.scopes)
        self._check_store_topics()
        self._check_outputs()
        self._check_cycles()

    def _check_store_topics(self) -> None:
        """No topic of a followed store, in any version, may have another use."""
        others = [self.kafka.edges_topic, self.kafka.dead_letter_topic]
        for source in self.sources:
            others += [topic for topic in (source.topic, source.records_topic) if topic]
        for index, source in enumerate(self.sources):
            if clashes := [topic for topic in others if source.version_of(topic) is not None]:
                raise ValueError(f'sources[{index}]: its topic "{clashes[0]}" has a second use')

    def _check_outputs(self) -> None:
        """The edges, the dead letters and the stages each need their topics to themselves."""
        uses = {self.intake.topic: "the intake topic"}
        for index, source in enumerate(self.sources):
            uses[source.topic_pattern] = f"sources[{index}].topic"
            if source.records_topic:
                uses[source.records_topic] = f"sources[{index}].records_topic"
        for key, topic in (
            ("kafka.edges_topic", self.kafka.edges_topic),
            ("kafka.dead_letter_topic", self.kafka.dead_letter_topic),
        ):
            if topic in uses:
                raise ValueError(f'{key}: "{topic}" is also {uses[topic]}; it must be used once')
            uses[topic] = key
        for topic, key in uses.items():
            if re.fullmatch(rf"{re.escape(self.name)}-(jobs|graph|.+-changelog)", topic):
                raise ValueError(f'{key}: "{topic}" is the name of an internal topic')

    def _check_cycles(self) -> None:
        """Forwarded records must not come back to their own source."""
        forwards = {source.topic: source.records_topic for source in self.sources}
        for index, source in enumerate(self.sources):
            route = [source.topic]
            topic = forwards.get(source.topic)
            while topic and topic not in route:
                route.append(topic)
                topic = forwards.get(topic)
            if topic == source.topic:
                raise ValueError(
                    f"sources[{index}].records_topic: records would go round for ever: "
                    + " -> ".join([*route, topic])
                )

    @property
    def intake(self) -> Source:
        """The source that every deployment has, for events from HTTP and from files."""
        return Source(topic=f"{self.name}-intake", name=INTAKE)

    @property
    def expiry_ms(self) -> dict[str, int | None]:
        """By source id, and under "" for any other source: how long its claims last."""
        # A records source claims only its own route, and does so once, so that never expires.
        windows = {
            source.id: None if source.records_topic else source.expire_after or self.expire_after
            for source in self.sources
        } | {"": self.expire_after}
        return {source: None if each is None else each.ms for source, each in windows.items()}

    @property
    def forwards_records(self) -> bool:
        return any(source.payload == "records" for source in self.sources)

    @property
    def all_sources(self) -> tuple[Source, ...]:
        return (*self.sources, self.intake)

    def source_of(self, topic: str) -> Source:
        """The source that reads a topic. A dump's unconfigured topic is read as plain lineage."""
        configured = next((source for source in self.all_sources if source.reads(topic)), None)
        if configured:
            return configured
        is_taken = any(source.id == topic for source in self.all_sources)
        return Source(topic=topic, name=f"topic:{topic}" if is_taken else None)
