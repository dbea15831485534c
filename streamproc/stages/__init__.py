"""Ingest, jobs and graph. A stage does no I/O and reads no clock: a runtime does both for it."""
