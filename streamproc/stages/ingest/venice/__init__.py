"""The ingest stage's envelope for Venice's version, view and change-capture topics.

Start at `envelope`. `versions` has the rules of swaps and resyncs, and `watermarks` those of
replays. The wire format itself is in `streamproc.envelopes.venice`. Avro is slow to load, so import
`envelope` only when a source needs it.
"""
