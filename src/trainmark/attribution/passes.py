"""From live steps to a `Breakdown`, whoever it is that makes the steps."""

import contextlib
import time
import traceback
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from trainmark.attribution.lines import line_shares, own_frame, waiting_for_input
from trainmark.attribution.loading import LoaderWatch, sample_in_a_fork
from trainmark.attribution.phases import phases_of
from trainmark.attribution.sampler import Sample, Sampler
from trainmark.attribution.stacks import Stack
from trainmark.attribution.timeline import Overlay, Span, overlay, shares
from trainmark.backends.breakdown import Phase, Profiler, Trace
from trainmark.errors import CaseError
from trainmark.schema.breakdown import Breakdown, Operator, Shares

_MOST_TRACED_STEPS = 8
_MOST_LISTED, _LEAST_LISTED = 20, 0.001
# Less than this of a step is not worth a fork.
_SLIGHT = 0.02
_MUCH = 0.2


class _NoProfiler(Profiler):
    rules = ()

    def saving(self, folder: Path) -> NoReturn:
        raise CaseError("failed", "it uses no framework whose profiler trainmark knows")

    def tracing(self) -> contextlib.AbstractContextManager[Trace]:
        return contextlib.nullcontext(Trace(notes=["no framework's profiler was used"]))


@dataclass(frozen=True)
class Stretch:
    """Steps that were made one after another, by `time.perf_counter`."""

    steps: int
    start: float
    end: float
    # The start and end of each evaluation and checkpoint.
    gaps: Sequence[Sequence[float]] = ()

    @property
    def step_seconds(self) -> float:
        return sum(end - start for start, end in self.training(self.start, self.end)) / self.steps

    def training(self, start: float, end: float) -> list[tuple[float, float]]:
        """The parts of that time which lie in this stretch's steps."""
        parts = [(max(start, self.start), min(end, self.end))]
        for first, last in self.gaps:
            halves = [((a, min(b, first)), (max(a, last), b)) for a, b in parts]
            parts = [half for pair in halves for half in pair if half[0] < half[1]]
        return [(a, b) for a, b in parts if a < b]

    def trimmed(self, samples: Iterable[Sample]) -> list[Sample]:
        return [Sample(*at, s.stack) for s in samples for at in self.training(s.start, s.end)]


def passes(framework: str, steps: int) -> Generator[int, Stretch, Breakdown]:
    """Yields numbers of steps, about that many in all, and is sent each stretch once it is made.

    The numbers depend on nothing else, so that ranks stay in step.
    """
    profiler, eighth = profiler_of(framework), max(1, steps // 8)
    # A loader's queue has filled during the pause before this.
    yield eighth
    watch = LoaderWatch(profiler)
    with Sampler(profiler.uncompiled, watch.look) as sampler:
        sampled = yield max(1, steps // 2)
    plain = yield 2 * eighth
    with _tracing(profiler) as trace:
        mark = time.perf_counter()
        # Ranks take different times to start their profilers.
        yield 1
        # These samples are laid over the operators, so their edges must be fine beside a step.
        with Sampler(profiler.uncompiled, interval=plain.step_seconds / 50) as beside_trace:
            traced = yield min(2 * eighth, _MOST_TRACED_STEPS)

    samples = sampled.trimmed(sampler.samples())
    traced_samples = traced.trimmed(beside_trace.samples())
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
    if (idle := _idling(by_phase, divided)) > _MUCH:
        notes.append(
            f"{idle:.0%} of the step, in other, goes on calling its graph, between operators"
        )
    if not samples:
        notes.append("the steps were too short to be sampled")
    found = shares(by_phase or {"other": 1.0}, divided)
    return Breakdown(
        steps=sampled.steps,
        step_seconds=plain.step_seconds,
        shares=Shares(**{str(phase): share for phase, share in found.items()}),
        fused=fused,
        operators=_operators(divided),
        lines=tuple(line for line in lines[:_MOST_LISTED] if line.share >= _LEAST_LISTED),
        notes=(*trace.notes, *notes),
    )


def profiler_of(framework: str) -> Profiler:
    package = f"trainmark.backends.{framework}"
    if not (framework.isidentifier() and find_spec(package) and find_spec(f"{package}.breakdown")):
        return _NoProfiler()
    profiler: Profiler = import_module(f"{package}.breakdown").PROFILER
    return profiler


@contextlib.contextmanager
def _tracing(profiler: Profiler) -> Iterator[Trace]:
    """The samples stand, whatever becomes of the profiler. A script may be using it itself."""

    def note(error: Exception) -> None:
        traceback.print_exc()
        trace.notes.append(f"no operators are listed, because the profiler failed: {error}")

    trace, stack = Trace(), contextlib.ExitStack()
    try:
        trace = stack.enter_context(profiler.tracing())
    except Exception as error:
        note(error)
    try:
        yield trace
    finally:
        try:
            stack.close()
        except Exception as error:
            note(error)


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


def _idling(by_phase: dict[Phase, float], traced: Overlay) -> float:
    parts = traced.phases.get("compiled")
    if not (parts and traced.operators):
        return 0.0
    return by_phase.get("compiled", 0) * parts.get("other", 0) / sum(parts.values())


def _fused(traced: Overlay) -> tuple[tuple[str, ...], list[str]]:
    if not traced.fused:
        return (), []
    order: tuple[Phase, ...] = ("input", "forward", "backward", "update", "communication")
    merged = tuple(phase for phase in order if any(phase in each for each in traced.fused))
    share = sum(traced.fused.values()) / traced.seconds
    return merged, [
        f"about {max(share, 0.01):.0%} of the step is in operators that the compiler merged from "
        "several phases. Each counts in the phase of its matrix product, or else of its result"
    ]
