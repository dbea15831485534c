"""Finding lineage events and record dumps in files, folders and streams, whatever their form.

Start at `reading`. `blocks` reads a file as UTF-8 bytes, `scanner` cuts those into JSON objects and
the fragments between them, and `classifier` decides which of these become records.
"""

from streamproc.files.items import Notice
from streamproc.files.reading import read_paths

__all__ = ["Notice", "read_paths"]
