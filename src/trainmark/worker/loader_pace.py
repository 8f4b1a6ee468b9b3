"""How fast a user's loader is once it has run dry, however it reads ahead."""

import contextlib
import itertools
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass

# A trial lasts for so many steps, within these limits.
_STEPS, _FEWEST_SECONDS, _MOST_SECONDS = 4, 1.0, 10.0
_MOST_BATCHES = 10_000
# A pace is read from at least this share of the time allowed.
_SHORTEST_SHARE = 0.25


@dataclass(frozen=True)
class Trial:
    """Of batches that were drawn as fast as they came."""

    allowed: float
    # For each batch that came.
    waits: tuple[float, ...]
    # For one that had not come when the time was up.
    stall: float = 0.0

    def pace(self, step_seconds: float) -> float | None:
        """Seconds for each batch, from the first that a step would have waited for."""
        # Fetching what was ready may take longer than a step too, but far less than a real wait.
        longer = max(step_seconds, max(self.waits, default=0) / 4)
        return self._pace_after(longer) or self._pace_after(step_seconds)

    def _pace_after(self, least_wait: float) -> float | None:
        slow = [index for index, wait in enumerate(self.waits) if wait > least_wait]
        if not slow:
            return None
        later = self.waits[slow[0] + 1 :]
        seconds = sum(later) + self.stall
        if seconds < _SHORTEST_SHARE * self.allowed:
            return None
        # Batches come in bursts, and these are whole ones.
        bursts = later[: slow[-1] - slow[0]]
        return (
            sum(bursts) / len(bursts) if 2 * sum(bursts) > seconds else seconds / (len(later) + 1)
        )


def run_trial(waits: Iterable[float], step_seconds: float) -> Trial:
    """In a thread, since a loader may never give its next batch."""
    allowed = min(max(_FEWEST_SECONDS, _STEPS * step_seconds), _MOST_SECONDS)
    found: list[tuple[float, float]] = [(0.0, time.perf_counter())]
    is_over = threading.Event()

    def draw() -> None:
        # No training asked for these batches, so their faults are not the run's.
        with contextlib.suppress(Exception):
            for wait in itertools.islice(waits, _MOST_BATCHES):
                found.append((wait, time.perf_counter()))
                if is_over.is_set():
                    return

    thread = threading.Thread(target=draw, daemon=True)
    thread.start()
    thread.join(allowed)
    is_over.set()
    seen = found.copy()
    stall = time.perf_counter() - seen[-1][1] if thread.is_alive() else 0.0
    return Trial(allowed, tuple(wait for wait, _ in seen[1:]), stall)
