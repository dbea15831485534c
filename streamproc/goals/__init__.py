"""Whether a dataset's partition is ready, and building what is not. No stage depends on this."""

from streamproc.goals.definitions import Evidence, Goal, Need, Satisfier, Variable
from streamproc.goals.tracks import Track

__all__ = ["Evidence", "Goal", "Need", "Satisfier", "Track", "Variable"]
