"""What an operator does to a deployment, in either runtime.

`backup` exports and imports state, `rewind` moves lanes back or rebuilds the graph, and
`dead_letters` lists and redrives rejected records. The first two reach state through `lanes`.
`send` puts files on Kafka topics.
"""
