"""Marquez, and any other OpenLineage backend."""
