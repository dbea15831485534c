"""Alerts by webhook. Start at `tasks`, which the process that owns the graph lane runs.

Every few seconds, `scan` reads a snapshot of the graph lane, where `incidents`, `removed_columns`
and `tag_spread` find what is new. `routing` puts each alert in the `outbox` of the rules that
choose it, in the same commit that records it as sent. `delivery` posts it to the `webhook` later.
"""
