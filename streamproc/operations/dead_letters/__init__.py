"""Listing, purging and processing again the records that were rejected or dropped.

Start with `store`, which has the protocol. `directory` implements it for an embedded state, and
`topic` for a fleet. `redrive` sends a record to a fleet again, and `fetch` first reads one back
from its own topic, for `explain --process`.
"""
