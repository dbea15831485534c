"""One lineage graph from Hive, Spark, Flink and Venice, forwarded as changes only."""
