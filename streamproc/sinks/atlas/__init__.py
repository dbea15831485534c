"""The `atlas` and `purview` sinks. Microsoft Purview has Apache Atlas's API.

Start at `catalog`. Each dataset is given its likely names (`mappings`) and looked up, which on
Purview takes a search (`purview`, `matching`). A job's lineage then becomes process entities
(`processes`) between the entities that were found, and placeholders for those that were not.
"""
