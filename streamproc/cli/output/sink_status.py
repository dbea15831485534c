"""Words for the status of a sink, as `run`, `status` and `sinks` show it."""
