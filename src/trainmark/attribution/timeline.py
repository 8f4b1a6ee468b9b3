"""Lays a profiler's events over the sampled phases, and shares out each instant once."""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from trainmark.backends.breakdown import Event, Phase


@dataclass(frozen=True)
class Span:
    """What the training thread was doing. Spans are in order, and gaps are no part of a step."""

    start: float
    end: float
    phase: Phase


@dataclass
class Overlay:
    """In seconds."""

    # For each sampled phase, what its time turned out to be.
    phases: dict[Phase, dict[Phase, float]] = field(default_factory=dict)
    operators: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    fused: dict[tuple[Phase, ...], float] = field(default_factory=lambda: defaultdict(float))

    @property
    def seconds(self) -> float:
        return sum(sum(parts.values()) for parts in self.phases.values())


def overlay(spans: Sequence[Span], events: Sequence[Event]) -> Overlay:
    """Operators that run at once share the time equally."""
    result = Overlay()
    for span, seconds, running in _instants(spans, _self_times(_launched(spans, events))):
        # A GPU sets the pace while it is busy, and communication costs nothing behind other work.
        running = [each for each in running if each.on_gpu] or running
        running = [each for each in running if each.phase not in ("communication", "input")] or (
            running
        )
        parts = result.phases.setdefault(span.phase, defaultdict(float))
        for event in running or [Event(None, 0, 0)]:
            part = seconds / max(1, len(running))
            phase = _phase(span.phase, event)
            parts[phase] += part
            is_hidden = event.phase in ("communication", "input") and phase != event.phase
            if event.name and not is_hidden:
                result.operators[event.name] += part
            if event.fused:
                result.fused[event.fused] += part
    return result


def shares(sampled: dict[Phase, float], traced: Overlay) -> dict[Phase, float]:
    """The trace only divides each phase's time, because a profiler slows some more than others."""
    total = sum(sampled.values())
    result: dict[Phase, float] = defaultdict(float)
    for phase, seconds in sampled.items():
        parts = traced.phases.get(phase) or {"other" if phase == "compiled" else phase: 1.0}
        for found, part in parts.items():
            result[found] += seconds / total * part / sum(parts.values())
    return result


def _phase(sampled: Phase, event: Event) -> Phase:
    # A loader works ahead in the background, whatever the step's own Python is doing.
    if sampled == "other" and event.phase == "input" and not event.on_gpu:
        return sampled
    if event.on_gpu or sampled in ("compiled", "other"):
        return event.phase or "other"
    # Code that is not compiled has to wait for the results of code that is.
    if sampled in ("forward", "update") and event.phase in ("forward", "backward", "update"):
        return event.phase
    # The wait that ends a distributed backward pass has no Python frame.
    if sampled == "backward" and event.phase == "communication":
        return "communication"
    return sampled


def _launched(spans: Sequence[Span], events: Sequence[Event]) -> Iterator[Event]:
    ends = [span.end for span in spans]
    for event in events:
        if event.phase is None and event.launched is not None and spans:
            phase = spans[min(bisect.bisect_left(ends, event.launched), len(ends) - 1)].phase
            yield replace(event, phase="other" if phase == "compiled" else phase)
        else:
            yield event


def _self_times(events: Iterator[Event]) -> Iterator[tuple[float, float, Event]]:
    """The stretches in which each event is its thread's innermost."""
    threads: dict[object, list[Event]] = defaultdict(list)
    for event in events:
        threads[event.thread].append(event)
    for own in threads.values():
        open_events: list[Event] = []
        now, last = float("-inf"), Event(None, float("inf"), float("inf"))
        for event in (*sorted(own, key=lambda each: (each.start, -each.end)), last):
            while open_events:
                inner = open_events[-1]
                if (until := min(inner.end, event.start)) > now:
                    yield now, until, inner
                    now = until
                if inner.end > event.start:
                    break
                open_events.pop()
            open_events.append(event)
            now = event.start


def _instants(
    spans: Sequence[Span], stretches: Iterator[tuple[float, float, Event]]
) -> Iterator[tuple[Span, float, list[Event]]]:
    """Cuts the spans wherever an event starts or ends."""
    edges: list[tuple[float, int, Event | None]] = []
    for index, (start, end, event) in enumerate(stretches):
        edges += (start, index, event), (end, index, None)
    edges.sort(key=lambda edge: edge[0], reverse=True)
    running: dict[int, Event] = {}
    for span in spans:
        now = span.start
        while edges and edges[-1][0] < span.end:
            at, index, begun = edges.pop()
            if at > now:
                yield span, at - now, list(running.values())
                now = at
            if begun:
                running[index] = begun
            else:
                del running[index]
        yield span, span.end - now, list(running.values())
