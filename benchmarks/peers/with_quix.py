"""Quix Streams, exactly once, with its RocksDB state."""

import sys

from filtering import admitted
from quixstreams import Application

brokers, name, source, target = sys.argv[1:]
app = Application(
    broker_address=brokers,
    consumer_group=name,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    state_dir="state",
    producer_extra_config={"linger.ms": 50},
)
frame = app.dataframe(app.topic(source, value_deserializer="bytes"))
frame = frame.apply(
    lambda value, key, time, headers, state: admitted(state, value, dict(headers)),
    stateful=True,
    metadata=True,
)
frame.filter(lambda value: value is not None).to_topic(app.topic(target, value_serializer="bytes"))
app.run()
