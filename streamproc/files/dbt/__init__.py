"""A dbt project's artifacts, as one record for each node.

Start at `reader`, which gathers a folder's files. `artifacts` has the fields that are read of them,
and `nodes` makes the records.
"""
