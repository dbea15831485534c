"""Every setting, with its default."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

KIB = 1024
MIB = 1024 * KIB

Positive = Annotated[int, Meta(gt=0, lt=2**62)]
TopicName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}\Z")]

_UNIT_MS = {"ms": 1, "s": 1_000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}


class Duration:
    """A length of time, written as "90s", "24h" or "7d"."""

    def __init__(self, text: str) -> None:
        match = re.fullmatch(r"([0-9]{1,6}) ?(ms|s|m|h|d|w)", text)
        if not match:
            raise ValueError(f'expected a duration such as "90s", "24h" or "7d", got "{text}"')
        self.text = text
        self.ms = int(match[1]) * _UNIT_MS[match[2]]

    def __str__(self) -> str:
        return self.text


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Limits(Section, frozen=True):
    event_bytes: Positive = 64 * MIB
    json_depth: Positive = 200
    column_links: Positive = 1_000_000
    name_bytes: Annotated[int, Meta(gt=0, le=8 * KIB)] = 4 * KIB
    """Of a namespace, a dataset, a job or a run id. They become keys, which cannot be sliced."""
    time_ahead: Duration = Duration("24h")
    chunk_buffer_bytes: Positive = 512 * MIB
    chunk_age: Duration = Duration("24h")
    run_memory: Duration = Duration("7d")
    history: Duration = Duration("90d")
    traversal_nodes: Positive = 10_000


class Kafka(Section, frozen=True):
    brokers: str = "localhost:9092"
    partitions: Positive = 8
    edges_topic: TopicName = "lineage-edges"
    dead_letter_topic: TopicName = "streamproc-dead-letters"
    session_timeout: Duration = Duration("10s")
    """How long a worker may be silent before its lanes go to the others."""
    on_lost_input: Literal["stop", "continue"] = "stop"
    """What a worker does when the next record of a lane is no longer in its topic."""


class Hive(Section, frozen=True):
    namespace: str = "hive://default"


class Naming(Section, frozen=True):
    mounts: dict[str, str] = field(default_factory=dict)


class Source(Section, frozen=True):
    topic: TopicName
    name: TopicName | None = None
    envelope: Literal["plain"] = "plain"
    payload: Literal["lineage", "records"] = "lineage"
    records_topic: TopicName | None = None
    hive: Hive | None = None

    def __post_init__(self) -> None:
        if self.payload == "records" and not self.records_topic:
            raise ValueError('payload = "records" needs a records_topic')
        if self.payload != "records" and self.records_topic:
            raise ValueError('records_topic needs payload = "records"')

    @property
    def id(self) -> str:
        """What its state is kept under."""
        return self.name or self.topic


class Config(Section, frozen=True):
    name: TopicName = "streamproc"
    kafka: Kafka = Kafka()
    hive: Hive = Hive()
    naming: Naming = field(default_factory=Naming)
    limits: Limits = Limits()
    sources: tuple[Source, ...] = ()

    def __post_init__(self) -> None:
        sources = self.all_sources
        for what, names in (
            ("name", [source.id for source in sources]),
            ("topic", [source.topic for source in sources]),
        ):
            if repeated := sorted({name for name in names if names.count(name) > 1}):
                raise ValueError(f'sources: two have the {what} "{repeated[0]}"')
        self._check_outputs()
        self._check_cycles()

    def _check_outputs(self) -> None:
        """The edges, the dead letters and the stages each need their topics to themselves."""
        uses = {self.intake.topic: "the intake topic"}
        for index, source in enumerate(self.sources):
            uses[source.topic] = f"sources[{index}].topic"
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
        forwards = {source.topic: source.records_topic for source in self.sources}
        for index, source in enumerate(self.sources):
            route = [source.topic]
            while (topic := forwards.get(route[-1])) and topic not in route:
                route.append(topic)
            if topic == source.topic:
                raise ValueError(
                    f"sources[{index}].records_topic: records would go round for ever: "
                    + " -> ".join([*route, topic])
                )

    @property
    def intake(self) -> Source:
        """The source that every deployment has. It also stands for events read from files."""
        return Source(topic=f"{self.name}-intake", name="intake")

    @property
    def all_sources(self) -> tuple[Source, ...]:
        return (*self.sources, self.intake)

    def source_of(self, topic: str) -> Source:
        """A dump may come from a topic that is not configured. It then holds plain lineage."""
        if configured := next((s for s in self.all_sources if s.topic == topic), None):
            return configured
        is_a_name = any(source.id == topic for source in self.all_sources)
        return Source(topic=topic, name=f"topic:{topic}" if is_a_name else None)
