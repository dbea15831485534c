"""The consumer group, which decides which worker runs which lane.

`balance` is the assignment algorithm, a pure function; start there. `assignor` runs it in Kafka's
rebalance protocol, and `members` has what a worker then knows of its group. `config_mismatch`
blocks the graph while workers have different rules, and `upgrade` keeps all lanes in one format.
"""
