"""Counts the times that input waited too long, and those in which no worker said so."""

from time import monotonic

STALL_SECONDS = 45
"""Input that has waited longer than this for its output is stalled."""

REPORT_SECONDS = 10
"""How long one report counts. A lane that starts again may look well for a moment."""


def shows_trouble(workers, true_wait):
    """Whether an answer of /api/v1/workers would tell an operator of input that waits this long.

    The sign must be about a lane. A worker that does not answer, or an intake that waits, does not
    say that lanes have stopped.
    """
    lags = filter(None, workers["lag_seconds"].values())
    if workers["lanes_without_owner"] or sum(lags) >= true_wait / 2:
        return True
    return any(
        worker["stalled"]
        or any(
            lane["role"] == "owner" and (lane["phase"] == "waiting" or lane["waiting_for"])
            for lane in worker["lanes"]
        )
        for worker in workers["workers"]
    )


class Stalls:
    """A stall is silent if, at any moment of it, no worker has lately reported trouble."""

    def __init__(self, clock=monotonic):
        self._clock = clock
        self._reported_at = float("-inf")
        self._lasts = self._is_silent = False
        self.count = 0
        self.silent = 0

    def trouble_reported(self):
        self._reported_at = self._clock()

    def observe(self, longest_wait):
        """Call this often, with the age of the oldest input that has no output."""
        if longest_wait <= STALL_SECONDS:
            self._lasts = self._is_silent = False
            return
        if not self._lasts:
            self._lasts = True
            self.count += 1
        if not self._is_silent and self._clock() - self._reported_at > REPORT_SECONDS:
            self._is_silent = True
            self.silent += 1
