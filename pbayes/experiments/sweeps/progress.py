"""Say how far a sweep is, and how long the rest will take."""

import math
import time
from collections.abc import Callable, Sequence
from datetime import timedelta

from pbayes.experiments.sweeps.batches import Batch

_FEWEST_SECONDS_BETWEEN_LINES = 2.0
_MOST_SECONDS_BETWEEN_LINES = 60.0


class Progress:
    """Tells a line now and then, more rarely as time goes on."""

    def __init__(
        self,
        batches: Sequence[Batch],
        n_cells: int,
        tell: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._n_cells, self._tell, self._clock = n_cells, tell, clock
        self._cells_left = sum(len(batch.numbers) for batch in batches)
        self._work_left = sum(batch.work for batch in batches)
        self._start = self._next_line = clock()
        self._since = self._start, self._work_left

    def advance(self, batch: Batch) -> None:
        """Count a finished batch."""
        now = self._clock()
        self._cells_left -= len(batch.numbers)
        self._work_left -= batch.work
        if not self._cells_left:
            self._say(f"took {timedelta(seconds=math.ceil(now - self._start))}")
        elif now >= self._next_line:
            then, work_then = self._since
            pace = (now - then) / (work_then - self._work_left)
            left = timedelta(seconds=math.ceil(pace * self._work_left))
            self._say(f"{'at most' if batch.is_first else 'about'} {left} left")
            pause = max(_FEWEST_SECONDS_BETWEEN_LINES, (now - self._start) / 10)
            self._next_line = now + min(pause, _MOST_SECONDS_BETWEEN_LINES)
        if batch.is_first and self._cells_left:  # compilation says nothing of the pace to come
            self._since = now, self._work_left

    def _say(self, timing: str) -> None:
        done = self._n_cells - self._cells_left
        self._tell(
            f"{done:,} of {self._n_cells:,} cells ({100 * done // self._n_cells}%), {timing}"
        )
