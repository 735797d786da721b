"""Chooses between two ways of doing the same work, by timing both."""

LAP_SECONDS = 0.008  # at least
FIRST_LAPS, MOST_LAPS = 16, 128  # between trials


class Race:
    """Which of two ways, False or True, is the quicker. It tries the other for a lap, less often the more it loses."""

    def __init__(self, first: bool = False) -> None:
        self.way, self._leader, self._pace = first, first, 0.0
        self._seconds, self._counts, self._interval, self._laps = 0.0, 0, 4, FIRST_LAPS

    def count(self, seconds: float) -> None:
        """Account for a like piece of work that was done the present `way`."""
        self._seconds += seconds
        self._counts += 1
        if self._seconds < LAP_SECONDS:
            return
        pace, self._seconds, self._counts = self._seconds / self._counts, 0.0, 0
        if self.way == self._leader:
            self._laps -= 1
            self._pace, self.way = pace, self._leader ^ (self._laps == 0)
        else:
            self._leader ^= (won := pace < self._pace)
            self._laps = self._interval = 2 if won else min(2 * self._interval, MOST_LAPS)
            self.way = self._leader
