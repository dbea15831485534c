"""Files as people have them, as records."""

from streamproc.files.items import Idle, InputError, Notice
from streamproc.files.paths import total_bytes
from streamproc.files.reading import read_paths

__all__ = ["Idle", "InputError", "Notice", "read_paths", "total_bytes"]
