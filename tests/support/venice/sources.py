"""A Venice source of strings, and its output in plain terms."""

import json

from streamproc.config.settings import Config, Limits, Source
from tests.support.driver import Pipeline
from tests.support.venice.wire import Partition, avro_string

STRINGS = {"key_schema": '"string"', "value_schemas": {1: '"string"'}}


def source(topic="", *, payload="records", **settings):
    settings = settings if "router_url" in settings else STRINGS | settings
    records_topic = "out" if payload == "records" else None
    return Source(
        topic=topic,
        name="orders",
        envelope="venice",
        payload=payload,
        records_topic=records_topic,
        **settings,
    )


def pipeline(topic="", *, limits=None, **settings):
    return Pipeline(Config(sources=(source(topic, **settings),), limits=Limits(**limits or {})))


class Topic(Partition):
    """Takes keys and values as text, and lineage events as they are."""

    def __init__(self, topic, number=0, *, pushed=True, **options):
        super().__init__(topic, number, **options)
        if pushed:
            self.start_of_push()
            self.end_of_push()

    def put_messages(self, key, value, **options):
        return super().put_messages(_encoded(key), _encoded(value), **options)

    def delete_message(self, key, **options):
        return super().delete_message(_encoded(key), **options)


def _encoded(item):
    if isinstance(item, bytes):
        return item
    return avro_string(item if isinstance(item, str) else json.dumps(item))


def from_rt(partition, offset=None):
    headers = [("sp-upstream-partition", b"%d" % partition)]
    return headers if offset is None else [*headers, ("sp-upstream-offset", b"%d" % offset)]


def values(pipeline, *topics):
    """What these topics' records forward."""
    seen = len(pipeline.forwarded)
    pipeline.send(*(record for topic in topics for record in topic.records))
    return [record.value and json.loads(record.value) for record in pipeline.forwarded[seen:]]
