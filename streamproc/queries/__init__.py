"""Reads of committed state, whose answers any front end can show.

Start at `base`, which defines a query, and then read `datasets/unused` as a whole example: a query,
its JSON and its HTTP endpoint in one module. `endpoint` declares endpoints, and `responses` has the
JSON shapes that many of them share. The subpackages group the queries by what they read.
"""
