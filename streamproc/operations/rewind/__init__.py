"""Moving lanes back, resetting their tables, and rebuilding the graph.

Start at `planner`, which turns a `request` into a `plan` and changes nothing. `seek` plans a move,
`resets` a reset, and `rebuild` a rebuild. The command prints the plan, and then runs its steps.
"""
