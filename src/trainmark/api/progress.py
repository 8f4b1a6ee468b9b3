"""A function's progress: live in a notebook, and silent anywhere else but for its warnings."""

import collections
import contextlib
import html
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from trainmark.api.notices import warn
from trainmark.api.shown import NO_FORMULAS
from trainmark.measuring.progress import Observer, Progress
from trainmark.reporting import formatting
from trainmark.reporting.progress import Narrator
from trainmark.reporting.text import printable
from trainmark.schema.case import Case

# Jupyter's server drops output that comes too fast, and the browser may share the worker's cores.
_REDRAW_SECONDS = 0.5
_MOST_LINES = 6


class _Quiet(Observer):
    def on_notice(self, message: str) -> None:
        warn(message)


class _NotebookDisplay(_Quiet, Narrator):
    """One output, redrawn between windows: a refresh thread would take CPU time from the worker."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: collections.deque[str] = collections.deque(maxlen=_MOST_LINES)
        self._phases: dict[Case, object] = {}
        self._next_draw = 0.0
        self._handle: Any = None
        # `health` measures its hosts side by side.
        self._lock = threading.Lock()

    def say(self, line: str) -> None:
        self._lines.append(line)
        self._next_draw = 0.0

    def on_progress(self, progress: Progress) -> None:
        phase = progress.repeat, progress.phase, progress.step is None
        if phase == self._phases.get(progress.case) and time.monotonic() < self._next_draw:
            return
        self._phases[progress.case] = phase
        title = self.title(progress.case, progress.repeat, progress.repeats)
        lines = [*self._lines, f"{title}: {self.status(progress)}", self.times()]
        self._draw(lines, self.share_done(progress))

    def close(self, how: str, lines: Sequence[str] = ()) -> None:
        if self._handle:
            self._draw([*lines, f"{how} after {formatting.clock(self.elapsed())}."], None)

    def close_early(self, how: str) -> None:
        """Nothing will be returned, so the latest repeats stay in view."""
        self.close(how, list(self._lines))

    def _draw(self, lines: Sequence[str], share: float | None) -> None:
        from IPython.display import display

        text = "\n".join(map(printable, lines))
        bar = "" if share is None else f'<progress value="{share:.3f}" max="1"></progress>'
        page = f'<pre class="{NO_FORMULAS}">{html.escape(text)}</pre>{bar}'
        content = {"text/plain": text, "text/html": page}
        with self._lock:
            if self._handle:
                self._handle.update(content, raw=True)
            else:
                self._handle = display(content, raw=True, display_id=True)
        self._next_draw = time.monotonic() + _REDRAW_SECONDS


@contextlib.contextmanager
def watching() -> Iterator[Observer]:
    if not _in_notebook():
        yield _Quiet()
        return
    display = _NotebookDisplay()
    try:
        yield display
    except BaseException as error:
        display.close_early("Interrupted" if isinstance(error, KeyboardInterrupt) else "Failed")
        raise
    display.close("Finished")


def _in_notebook() -> bool:
    """IPython in a terminal has no kernel, and cannot redraw an output."""
    ipython = sys.modules.get("IPython")
    return bool(ipython) and hasattr(ipython and ipython.get_ipython(), "kernel")
