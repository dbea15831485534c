"""The jobs stage: it gathers events into runs, and keeps each job's current claim on each target.

Start at `stage`. `runs` gathers a run's events, `inference` works out its claims, `ranking` orders
runs, and `slots` picks the winner and tells the graph stage.

Lanes are partitioned by claimant, and the key of nearly every row begins with its claimant, so that
the rows can be divided again. A rebuild clears all that reading the input again brings back.
"""
