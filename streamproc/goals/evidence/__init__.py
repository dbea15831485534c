"""Observing witnesses: all the I/O that readiness needs.

There is one module for each kind of evidence: `writes`, `paths`, `watermarks` and `marks`. Start at
`collect`, which combines them.
"""
