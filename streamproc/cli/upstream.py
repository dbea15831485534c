"""`streamproc upstream`."""

from streamproc.cli.tracing import trace_command

upstream = trace_command("upstream", "Show where DATASET, or one of its columns, comes from.")
