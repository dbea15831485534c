"""Wire formats: how a Kafka message states its upstream position, and how a value is chunked.

`headers` has streamproc's own format, and `venice` has Venice's. They only encode and decode. The
state that drops replays and joins chunks is in `stages.ingest`.
"""
