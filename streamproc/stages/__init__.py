"""The processing logic, in three stages: `ingest`, then `jobs`, then `graph`.

A stage does no I/O and reads no clock. A runtime gives it a batch, its lane's state and the time,
and commits what it returns. Read `contract` first, and then the `stage` module of each package.
"""
