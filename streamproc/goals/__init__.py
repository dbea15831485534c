"""Whether a dataset's partition is ready, and building what is not. No stage depends on this.

A track (`definitions`, `tracks`) lists goals. One partition of a goal is a witness (`partitions`,
`periods`). `evidence` does the I/O that observes witnesses, and `readiness` judges them without
any. `builder` runs the satisfiers of those that are missing. Start reading at `readiness`.
"""

from streamproc.goals.definitions import Evidence, Goal, Need, Satisfier, Variable
from streamproc.goals.tracks import Track

__all__ = ["Evidence", "Goal", "Need", "Satisfier", "Track", "Variable"]
