"""From live steps to a `Breakdown`, whoever it is that makes the steps."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

from trainmark.attribution.lines import line_shares, own_frame, waiting_for_input
from trainmark.attribution.loading import LoaderWatch, sample_in_a_fork
from trainmark.attribution.phases import phases_of
from trainmark.attribution.sampler import Sample, Sampler
from trainmark.attribution.stacks import Stack
from trainmark.attribution.timeline import Overlay, Span, overlay, shares
from trainmark.backends.breakdown import Phase, Profiler, Trace
from trainmark.backends.hooks import Interlude
from trainmark.schema.breakdown import Breakdown, Operator, Shares

# Yields a number of steps. Make them, wait for the device, and send the interludes among them.
Passes = Generator[int, Sequence[Interlude], Breakdown]

_MOST_TRACED_STEPS = 12
_MOST_LISTED, _LEAST_LISTED = 20, 0.001
# Less than this of a step is worth no remark, and no fork.
_SLIGHT = 0.02


class _NoProfiler(Profiler):
    rules = ()

    def tracing(self) -> contextlib.AbstractContextManager[Trace]:
        return contextlib.nullcontext(Trace(notes=["no framework's profiler could be used"]))


@dataclass(frozen=True)
class _Stretch:
    start: float
    end: float
    interludes: Sequence[Interlude]

    def training(self, start: float, end: float) -> list[tuple[float, float]]:
        """The parts of that time which lie in this stretch's steps."""
        parts = [(max(start, self.start), min(end, self.end))]
        for each in self.interludes:
            halves = [((a, min(b, each.start)), (max(a, each.end), b)) for a, b in parts]
            parts = [half for pair in halves for half in pair if half[0] < half[1]]
        return [(a, b) for a, b in parts if a < b]

    def trimmed(self, samples: Iterable[Sample]) -> list[Sample]:
        return [Sample(*at, s.stack) for s in samples for at in self.training(s.start, s.end)]


def break_down(framework: str, steps: int, train: Callable[[int], object]) -> Breakdown:
    """For steps that are made by calling `train`."""
    with contextlib.closing(passes(framework, steps)) as plan:
        try:
            wanted = next(plan)
            while True:
                train(wanted)
                wanted = plan.send(())
        except StopIteration as end:
            found: Breakdown = end.value
            return found


def passes(framework: str, steps: int) -> Passes:
    """About that many steps in all. Their number depends on nothing else, so ranks stay in step."""
    profiler, eighth = _profiler(framework), max(1, steps // 8)
    # A loader's queue has filled during the pause before this.
    yield eighth
    watch, sampled_steps = LoaderWatch(profiler), max(1, steps // 2)
    with Sampler(profiler.uncompiled, watch.look) as sampler:
        sampled = yield from _stretch(sampled_steps)
    plain = yield from _stretch(2 * eighth)

    with profiler.tracing() as trace:
        mark = time.perf_counter()
        # Ranks take different times to start their profilers.
        yield 1
        with Sampler(profiler.uncompiled) as beside_trace:
            traced = yield from _stretch(min(2 * eighth, _MOST_TRACED_STEPS))

    samples, traced_samples = (
        sampled.trimmed(sampler.samples()),
        traced.trimmed(beside_trace.samples()),
    )
    phases = phases_of((each.stack for each in (*samples, *traced_samples)), profiler.rules)
    spans = [Span(s.start - mark, s.end - mark, phases[s.stack]) for s in traced_samples]
    divided = overlay(spans, trace.events)
    by_stack = _stack_shares(samples)
    by_phase: dict[Phase, float] = defaultdict(float)
    for stack, share in by_stack.items():
        by_phase[phases[stack]] += share

    waiting = waiting_for_input({stack: phases[stack] for stack in by_stack}, divided.phases)
    loading: Sequence[tuple[Stack, float]] = ()
    if sum(by_stack[stack] * part for stack, part in waiting.items()) > _SLIGHT:
        loading = sample_in_a_fork(watch.work) if watch.work else _loader_threads(sampler, profiler)
    lines = line_shares(by_stack, waiting, loading)

    fused, notes = _fused(divided)
    if any(own_frame(stack) for stack, _ in loading):
        notes.append("the wait for input is shared among the lines that the loader runs meanwhile")
    if not sampler.has_signal:
        notes.append("a thread took the samples, which favours lines that release the GIL")
    if not samples:
        notes.append("the steps were too short to be sampled")
    seconds = sum(end - start for start, end in plain.training(plain.start, plain.end))
    found = shares(by_phase or {"other": 1.0}, divided)
    return Breakdown(
        steps=sampled_steps,
        step_seconds=seconds / (2 * eighth),
        shares=Shares(**{str(phase): share for phase, share in found.items()}),
        fused=fused,
        operators=_operators(divided),
        lines=tuple(line for line in lines[:_MOST_LISTED] if line.share >= _LEAST_LISTED),
        notes=(*trace.notes, *notes),
    )


def _profiler(framework: str) -> Profiler:
    package = f"trainmark.backends.{framework}"
    if not (framework.isidentifier() and find_spec(package) and find_spec(f"{package}.breakdown")):
        return _NoProfiler()
    profiler: Profiler = import_module(f"{package}.breakdown").PROFILER
    return profiler


def _stretch(steps: int) -> Generator[int, Sequence[Interlude], _Stretch]:
    start = time.perf_counter()
    interludes = yield steps
    return _Stretch(start, time.perf_counter(), interludes)


def _stack_shares(samples: Sequence[Sample]) -> dict[Stack, float]:
    total = sum(each.end - each.start for each in samples)
    found: dict[Stack, float] = defaultdict(float)
    for each in samples:
        found[each.stack] += (each.end - each.start) / total
    return found


def _loader_threads(sampler: Sampler, profiler: Profiler) -> list[tuple[Stack, float]]:
    seen = [(stack, times) for stack, times in sampler.other_threads() if own_frame(stack)]
    phases = phases_of((stack for stack, _ in seen), profiler.rules)
    return [(stack, times) for stack, times in seen if phases[stack] == "input"]


def _operators(traced: Overlay) -> tuple[Operator, ...]:
    total = traced.seconds
    largest = sorted(traced.operators.items(), key=lambda pair: -pair[1])[:_MOST_LISTED]
    return tuple(
        Operator(name, own / total) for name, own in largest if own / total >= _LEAST_LISTED
    )


def _fused(traced: Overlay) -> tuple[tuple[str, ...], list[str]]:
    if not traced.fused:
        return (), []
    order: tuple[Phase, ...] = ("input", "forward", "backward", "update", "communication")
    merged = tuple(phase for phase in order if any(phase in each for each in traced.fused))
    share = sum(traced.fused.values()) / traced.seconds
    return merged, [
        f"{share:.0%} of the step is in operators that the compiler has merged from several "
        "phases. Each is counted in the phase that most of its parts came from"
    ]
