"""`streamproc downstream`."""

from streamproc.cli.tracing import trace_command

downstream = trace_command("downstream", "Show what a dataset or a column feeds.")
