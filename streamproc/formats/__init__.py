"""Bytes to reports, with the format detected for each event.

Start at `parser`, which picks a format from `registry`. `format` says what each format
provides, and `flink` is the shortest example. Every format is a pure function of one event.
"""

from streamproc.formats.format import Context, Format

__all__ = ["Context", "Format"]
