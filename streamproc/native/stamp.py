"""Ties a compiled kernel to its source. The build runs it too, so it imports none of ours."""

from hashlib import sha256
from pathlib import Path

STAMP_FILE = "stamp.txt"
"""In the compiled package: the source's stamp, or else a sentence on why it was not compiled."""


def stamp_of(source: Path) -> str:
    return sha256(b"".join(map(Path.read_bytes, sorted(source.glob("*.py"))))).hexdigest()
