"""Decoding Venice's wire format. Start at `messages`.

Only `magic`, `topics` and `partitioner` are light to import. The rest load Avro or zstd.
"""
