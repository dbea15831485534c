"""The kernel, which drops replays and joins chunks in whole Kafka record batches.

`source` is typed Python that takes and returns bytes. An install compiles a copy of it with mypyc,
as `compiled`. Interpreted, it is slower than the Python path, so only tests run it that way.
"""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from streamproc.native.stamp import STAMP_FILE, stamp_of


def _why_off() -> str | None:
    if os.environ.get("STREAMPROC_KERNEL") == "off":
        return "STREAMPROC_KERNEL is off"
    folder = Path(__file__).parent
    try:
        stamp = (folder / "compiled" / STAMP_FILE).read_text()
    except OSError:
        return "the kernel has not been compiled; install with pip"
    if not stamp.isalnum():
        return stamp
    if stamp != stamp_of(folder / "source"):
        return "the kernel's source has changed since it was compiled; install again"
    try:
        import_module(f"{__name__}.compiled.kernel")
    except ImportError:
        return "the kernel was compiled for another Python or system; install again"
    return None


WHY_OFF = _why_off()
"""Why records take the Python path, or None if the kernel is in use."""

if TYPE_CHECKING:
    from streamproc.native.source import kernel as kernel
else:
    kernel = import_module(f"{__name__}.{'source' if WHY_OFF else 'compiled'}.kernel")


def describe() -> str:
    """Say how this process forwards records, for its log and its status."""
    if WHY_OFF:
        return f"forwards records in Python, which is slower, because {WHY_OFF}"
    return "forwards records with the compiled kernel"
