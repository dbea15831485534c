"""Reading a Venice store in a fleet. Each version of the store is a topic of its own.

A key can change partition between two versions. To keep each key's records in order, no lane opens
a version until every lane has left the one before. `swap_order` has that rule as pure functions;
start there. `version_watcher` gathers its inputs, and `feed` moves one lane by it.
"""
