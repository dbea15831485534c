"""Files as people have them, as records."""

from streamproc.files.items import Notice
from streamproc.files.reading import read_paths

__all__ = ["Notice", "read_paths"]
