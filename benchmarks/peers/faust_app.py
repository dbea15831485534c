"""A Faust app with RocksDB tables, at least once, and buffers for throughput."""

import sys

import faust

brokers, name, source, target = sys.argv[1:]
app = faust.App(
    name,
    broker=f"kafka://{brokers}",
    store="rocksdb://",
    datadir="state",
    web_enabled=False,
    web_bind="127.0.0.1",
    topic_partitions=8,
    topic_disable_leader=True,
    producer_linger=0.05,
    producer_max_batch_size=256 * 1024,
    stream_buffer_maxsize=32_768,
)
RAW = {"key_serializer": "raw", "value_serializer": "raw"}
ROCKSDB = {"driver": "rocksdict"}


def run() -> None:
    sys.argv[1:] = ["worker"]
    app.main()
