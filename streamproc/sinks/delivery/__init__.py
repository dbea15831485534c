"""The loop that keeps a catalog equal to the graph. It is the same for every kind of catalog.

Start at `loop`, which repeats two steps for each sink:

1. `queue` finds the target datasets that may differ from what was sent.
2. `round` takes some of them. It reads each one's lineage (`target`), works out the writes
   (`plan`), sends them (`sender`), and decides how each target fared (`verdict`).

`lifecycle` has a sink's states and their transitions, and `deletion_limit` stops a mass removal.
`details` makes a target of a dataset's owners, tags and schema.
`namesakes` finds the datasets that a catalog might take for one.
A sink's rows are declared in `stages.graph.sink_tables`, changed through `state`, and summarized
by `status`.
"""
