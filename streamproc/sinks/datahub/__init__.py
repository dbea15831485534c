"""The `datahub` sink, which sends metadata change proposals.

Start at `catalog`. Lineage is written either as data jobs (`jobs`) or as patches to the datasets
(`patches`), under the names in `urns`, which follow the `crawlers`. The proposals go to a server
(`gms`) or to a `file`.
"""
