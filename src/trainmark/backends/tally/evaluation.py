"""Which events of a step are evaluation.

A pass without gradients may as well be training: a teacher's, or one that makes pseudo-labels. Such
a pass comes in every step and shares the step's batch, and evaluation does neither. Rollouts come
now and then, but in training mode and without a loader. In doubt, a pass stays in the timing.
"""

from collections.abc import Collection, Iterator

from trainmark.backends.hooks import Interlude
from trainmark.backends.tally.events import Call, Event, Fetch, Mode, Step, Stream


class EvaluationFinder:
    """Takes the steps in their order."""

    def __init__(self) -> None:
        self._trained: set[int] = set()
        self._previous = Step()
        # Those that the step before the latest called, as it would a teacher.
        self._usual: set[int] = set()

    def find(self, step: Step) -> set[Event]:
        self._trained.update(call.module for call in step.calls if call.backward)
        if not self._previous.events:
            self._previous = step  # What the first step does is taken for the usual.
        found = {*self._of_own_loaders(step), *self._without_loader(step)}
        found.update(self._between_modes(step, found))
        self._usual, self._previous = {call.module for call in self._previous.calls}, step
        return found

    def seconds_in_doubt(self, step: Step, evaluating: Collection[Event]) -> float:
        """Of the latest step's other passes without gradients: tests, or else rollouts."""
        teachers = self._usual - self._trained
        idle = (c for c in step.calls if _is_idle(c) and c.module not in teachers)
        return sum(call.end - call.start for call in idle if call not in evaluating)

    def _of_own_loaders(self, step: Step) -> Iterator[Event]:
        earlier = {fetch.stream for fetch in self._previous.fetches}
        by_stream = _uses_of_batches(step)
        # Something was trained on, even where its backward pass is hidden within the model.
        is_all_training = len(by_stream) == 1 and not any(call.backward for call in step.calls)
        if is_all_training and all(call.in_training_mode for call in step.calls):
            return
        for stream, uses in by_stream.items():
            # After its last batch, training may go on with one that was fetched before.
            judged = [call for calls in uses[:-1] or uses for call in calls]
            own = [fetch for fetch in step.fetches if fetch.stream is stream]
            # One batch of a stream that goes on may be unlabelled data, which is trained on next.
            is_passed_over = len(uses) > 1 or (stream not in earlier and own[-1].batch is None)
            is_new = stream not in earlier or not any(call.in_training_mode for call in judged)
            if is_passed_over and is_new and not any(call.backward for call in judged):
                yield from own
                yield from judged
                yield from (call for call in uses[-1] if _is_idle(call))

    def _without_loader(self, step: Step) -> Iterator[Call]:
        trained_on = {call.source for call in step.calls if call.backward}
        is_rare = not any(_is_idle(c) and c.module in self._trained for c in self._previous.calls)
        has_begun = False
        for event in step.events:
            if isinstance(event, Fetch):
                has_begun |= event.batch is not None and not event.in_background
            elif isinstance(event, Call):
                has_begun |= bool(event.backward)
                is_other = event.module in self._trained and event.source not in trained_on
                is_test = is_other and not (event.backward or event.in_training_mode)
                if is_test and (is_rare or not has_begun):
                    yield event

    def _between_modes(self, step: Step, found: Collection[Event]) -> list[Event]:
        """From `eval()` to `train()`, which also holds the metrics and any compiled pass."""
        is_rare = not any(isinstance(event, Mode) for event in self._previous.events)
        between: list[Event] = []
        run: list[Event] = []
        for event in step.events:
            if isinstance(event, Mode) and not event.training:
                run.append(event)
            elif isinstance(event, Call) and event.backward:
                run = []
            elif run:
                run.append(event)
                if isinstance(event, Mode):
                    if is_rare or any(each in found for each in run):
                        between += _without_next_batch(run, found)
                    run = []
        return between


def interludes(step: Step, evaluating: Collection[Event]) -> list[Interlude]:
    """With the time between their events, until training goes on."""
    found: list[Interlude] = []
    is_open = False
    for event in step.events:
        if isinstance(event, Fetch) and event.in_background:
            continue
        if event in evaluating:
            start = found.pop().start if is_open else event.start
            found.append(Interlude("evaluation", start, event.end))
            is_open = True
        elif isinstance(event, Fetch) or (isinstance(event, Call) and event.backward):
            is_open = False
    return found


def _is_idle(call: Call) -> bool:
    """A graph in training mode may yet be trained on, in the next step."""
    return not call.backward and not (call.has_graph and call.in_training_mode)


def _without_next_batch(run: list[Event], found: Collection[Event]) -> list[Event]:
    """Some loops fetch their next batch first, and only then call `train()`."""
    if not any(each in found for each in run):
        fetches = [each for each in run if isinstance(each, Fetch) and each.batch is not None]
        if len(fetches) > 1:
            return run
    for index in range(len(run) - 1, 0, -1):
        if run[index] in found or isinstance(run[index], Call):
            break
        if isinstance(event := run[index], Fetch) and event.batch is not None:
            rest = (each for each in run[:-1] if isinstance(each, Fetch))
            first = next(each for each in rest if each.stream is event.stream)
            return run[: run.index(first)]
    return run


def _uses_of_batches(step: Step) -> dict[Stream, list[list[Call]]]:
    """For each batch that any call followed, those calls."""
    uses: list[tuple[Stream, list[Call]]] = []
    current: list[Call] | None = None
    for event in step.events:
        if isinstance(event, Call):
            if current is not None:
                current.append(event)
        elif isinstance(event, Mode):
            current = None if event.training and current else current
        elif event.batch is not None:
            current = []
            uses.append((event.stream, current))
        elif current and not event.in_background:
            current = None
    found: dict[Stream, list[list[Call]]] = {}
    for stream, calls in uses:
        if calls:
            found.setdefault(stream, []).append(calls)
    return found
