"""The ingest stage, which turns a source's Kafka messages into reports or forwarded records.

Start at `stage`. Its `reader` passes each message to the source's `envelope`: `plain` or `venice`.
An envelope drops replays (`watermarks`), joins chunks (`chunks`) and hands each whole value to
`payloads`. `batch_log` then counts and stores what became of every message. For a source that
forwards records, `kernel_reading` has the kernel take the ordinary ones.
"""
