"""How a deployment is doing, and what an operator could fix.

Start with `summary`, which joins the parts of `streamproc status`: `sources`, `graph` and
`workers`. `response` is its JSON. `similar_namespaces` and `hints` suggest corrections, and
`sinks` has the queries of the `sinks` commands.
"""
