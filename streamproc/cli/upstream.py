"""`streamproc upstream`."""

from streamproc.cli.tracing import trace_command

upstream = trace_command("upstream", "Show where a dataset or a column comes from.")
