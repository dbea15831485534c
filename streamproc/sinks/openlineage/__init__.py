"""The `openlineage` sink, for Marquez or any other OpenLineage backend.

Start at `catalog`. `events` renders lineage as run events, and `marquez` fits them to Marquez.
"""
