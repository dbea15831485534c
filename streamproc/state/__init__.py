"""Durable state: an ordered store of bytes, and typed tables over it."""
