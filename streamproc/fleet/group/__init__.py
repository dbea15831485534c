"""The consumer group, which decides which worker runs which lane.

`balance` is the assignment algorithm, a pure function; start there. `assignor` runs it in Kafka's
rebalance protocol, `members` has what a worker then knows of its group, and `config_mismatch`
blocks the graph while workers have different rules.
"""
