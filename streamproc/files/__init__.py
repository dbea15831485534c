"""Finding lineage events and record dumps in files, folders and streams, whatever their form.

Start at `reading`. `blocks` reads a file's bytes, and `unpacking`, `encoding` and `container_logs`
make plain UTF-8 of them. `scanner` cuts that into JSON objects and the fragments between them,
`wrappers` finds the events inside other JSON, and `classifier` decides what becomes a record.
"""

from streamproc.files.items import Notice
from streamproc.files.reading import read_paths

__all__ = ["Notice", "read_paths"]
