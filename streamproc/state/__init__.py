"""Durable state: an ordered store of bytes, and typed tables over it.

Start at `tables`: a stage declares a `Table`, and changes it through a `State`, which a runtime
commits. `timers` and `refcounted` are built on tables, and `keys` builds their keys. `store` is the
protocol underneath, which `rocks` implements on disk and `memory` in memory. `integrity` finds
damage on disk, `repair` saves what is left, and `lost_rows` remembers that some was not.
"""
