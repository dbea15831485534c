"""How long inputs wait for their outputs."""

from time import monotonic


class Stopwatch:
    """Every input's wait counts, toward the phase in which its output arrives."""

    def __init__(self, clock=monotonic):
        self._clock = clock
        self._waiting = {}  # when each was sent, oldest first
        self.phases = []
        """Each one's name and longest wait."""
        self.begin("start")

    def begin(self, phase):
        self.phases.append((phase, 0.0))

    def worst(self, phase):
        """None if there was no such phase."""
        return max((wait for name, wait in self.phases if name == phase), default=None)

    def sent(self, name):
        self._waiting[name] = self._clock()

    def arrived(self, name):
        if (sent_at := self._waiting.pop(name, None)) is not None:
            phase, longest = self.phases[-1]
            self.phases[-1] = (phase, max(longest, round(self._clock() - sent_at, 2)))

    def is_past(self, moment):
        """Whether everything that was sent by then has come out."""
        return next(iter(self._waiting.values()), float("inf")) > moment

    def longest_wait(self):
        """The age of the oldest input that has not come out."""
        now = self._clock()
        return now - next(iter(self._waiting.values()), now)

    def restart(self):
        """Count the waits from now, after a time in which no worker could run."""
        self._waiting = dict.fromkeys(self._waiting, self._clock())

    def give_up(self):
        """What never came has waited at least until now."""
        for name in list(self._waiting):
            self.arrived(name)
