"""Queries that the graph lane answers alone.

`view` reads the committed graph, and `GraphQuery` hands a view to each query. `search` and `lookup`
find the dataset that a user named. `traversal` walks from it to make a `trace`, which `paths` can
list path by path. Each other query has a module, with its JSON and, where it can, its endpoint.
"""
