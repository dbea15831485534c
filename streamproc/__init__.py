"""One lineage graph from Hive, Spark, Flink and Venice, forwarded as changes only.

docs/architecture.md lists the packages by layer. Start reading at `stages`.
"""
