"""`streamproc downstream`."""

from streamproc.cli.tracing import trace_command

downstream = trace_command("downstream", "Show what DATASET, or one of its columns, feeds.")
