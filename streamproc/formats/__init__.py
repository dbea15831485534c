"""Bytes to reports, with the format detected per event."""

from streamproc.formats.format import Context, Format

__all__ = ["Context", "Format"]
