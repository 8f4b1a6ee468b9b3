"""Progress on stderr: live in a terminal, plain lines anywhere else."""

import contextlib
import functools
import itertools
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console, Group
from rich.live import Live
from rich.progress import MofNCompleteColumn
from rich.progress import Progress as Bars
from rich.progress_bar import ProgressBar
from rich.text import Text

from trainmark.measuring.progress import Observer, Progress
from trainmark.reporting.console import make_console
from trainmark.reporting.progress import Narrator
from trainmark.schema.case import Case
from trainmark.schema.redaction import redact

_PLAIN_LINE_SECONDS = 5.0


class _Display(Narrator):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def say(self, line: str | Text) -> None:
        self._console.print(line, soft_wrap=True)

    def on_notice(self, message: str) -> None:
        self.say(Text(f"warning: {redact(message)}", "yellow"))


class _PlainDisplay(_Display):
    def __init__(self, console: Console) -> None:
        super().__init__(console)
        # What was last shown of each case, and when: several may be taking turns.
        self._latest: dict[Case, tuple[object, float]] = {}

    def on_progress(self, progress: Progress) -> None:
        if progress.phase in ("warm-up", "timing") and progress.step is None:
            return
        shown, now = (self.done, progress.phase), time.monotonic()
        last_shown, last_time = self._latest.get(progress.case, (None, 0.0))
        if shown == last_shown and now < last_time + _PLAIN_LINE_SECONDS:
            return
        self._latest[progress.case] = shown, now
        title = self.title(progress.case, progress.repeat, progress.repeats)
        overall = self.overall() if progress.phase == "start-up" else ""
        self.say(f"{title}: {self.status(progress)}" + (f" ({overall})" if overall else ""))


class _LiveDisplay(_Display):
    def __init__(self, console: Console, live: Live) -> None:
        super().__init__(console)
        self._live = live

    def on_progress(self, progress: Progress) -> None:
        view = Group(
            Text(self.title(progress.case, progress.repeat, progress.repeats), "bold"),
            Text(self.status(progress)),
            Text(self.times(), "dim"),
            ProgressBar(
                total=1, completed=self.share_done(progress), width=min(60, self._console.width)
            ),
        )
        self._live.update(view, refresh=True)


def plain_display() -> Observer:
    return _PlainDisplay(make_console(sys.stderr))


@contextlib.contextmanager
def progress_display() -> Iterator[Observer]:
    console = make_console(sys.stderr)
    if not (sys.stderr.isatty() and console.is_interactive):
        yield _PlainDisplay(console)
        return
    # Drawn only between windows: a refresh thread would take CPU time from the worker.
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield _LiveDisplay(console, live)


@contextlib.contextmanager
def counting_display(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives the function that counts one more sample as done."""
    console = make_console(sys.stderr)
    if sys.stderr.isatty() and console.is_interactive:
        with Bars(*Bars.get_default_columns(), MofNCompleteColumn(), console=console) as bars:
            yield functools.partial(bars.advance, bars.add_task(title, total=total))
        return
    counter = itertools.count(1)

    def print_each_tenth() -> None:
        done = next(counter)
        if 10 * done // total > 10 * (done - 1) // total:
            console.print(f"{title}: {done:,}/{total:,} samples")

    yield print_each_tenth
