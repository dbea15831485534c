"""Bytes to reports, with the format detected per event."""

from streamproc.formats.format import Context, Format
from streamproc.formats.parser import Parser
from streamproc.formats.registry import event_markers

__all__ = ["Context", "Format", "Parser", "event_markers"]
