"""The operations in a native model's timed windows, from a few more steps that are counted."""

import functools
import math
import time
import traceback
from collections import Counter
from collections.abc import Sequence

from trainmark.backends.base import FlopCounter, Trainer, UncountedError
from trainmark.data.batch_layout import Layout
from trainmark.worker.tally import Steps, Tally, Work

# Two steps on batches of one shape may differ by this share.
_TOLERANCE = 0.01
# Each other shape takes a step, and there is time for so many.
_MOST_SHAPES, _MOST_SECONDS = 100, 10.0
# Short batches that hold no more than this share of the samples may be counted in proportion.
_SCALED_SHARE = 0.1
# Some work is done only now and then, such as a GAN's regularisation in every 16th step.
_MOST_REPEATS, _MOST_REPEAT_SECONDS = 15, 3.0
_VARY = "its batches vary in shape"


def count_windows(
    counter: FlopCounter,
    trainer: Trainer,
    tally: Tally,
    windows: Sequence[Steps],
    step_seconds: float,
) -> tuple[int, ...]:
    """These steps train, so they must follow all that is measured and checked."""
    (first, first_flops), (second, second_flops) = _two_steps(counter, trainer, tally)
    known = {first.layout: first_flops, second.layout: second_flops}
    timed = sum(windows, Counter[Work]())
    others = {work.layout for work in timed} - known.keys()
    placed = trainer.last_batch

    def count_resized(layout: Layout) -> int:
        shapes = [part.shape for part in layout if part.kind == "array"]
        return counter.count(functools.partial(trainer.step, counter.resized(placed, shapes)))

    if first.layout == second.layout:
        _check_alike(first_flops, second_flops)
    if trainer.setup.context.replicas == 1:
        _check_repeats(counter, trainer, second_flops, step_seconds)
    # Replicas must make equally many steps. Offsets and indices would not survive resizing.
    may_resize = trainer.setup.context.replicas == 1 and all(
        _is_plain(layout, second.layout) for layout in (*others, first.layout)
    )
    has_time = len(others) <= max(1, min(_MOST_SHAPES, _MOST_SECONDS / step_seconds))
    if others and may_resize and has_time:
        try:
            if first.layout != second.layout:
                _check_alike(first_flops, count_resized(first.layout))
            known |= {layout: count_resized(layout) for layout in others}
        except Exception:
            raise UncountedError(_VARY) from None
    elif others:
        known |= _in_proportion(timed, known, max(first, second, key=lambda work: work.samples))
    return tuple(sum(known[work.layout] * n for work, n in steps.items()) for steps in windows)


def _two_steps(counter: FlopCounter, trainer: Trainer, tally: Tally) -> list[tuple[Work, int]]:
    counted, fault = [], None
    for _ in range(2):
        try:
            flops = counter.count(functools.partial(trainer.train, 1))
        except UncountedError as error:
            # The other replicas may not have met it, and wait for this one's next step.
            flops, fault = 0, error
        trainer.take_losses()
        (work,) = tally.take(1)
        counted.append((work, flops))
    if fault:
        raise fault
    return counted


def _check_repeats(counter: FlopCounter, trainer: Trainer, flops: int, step_seconds: float) -> None:
    deadline = time.monotonic() + _MOST_REPEAT_SECONDS - step_seconds
    for _ in range(_MOST_REPEATS):
        if time.monotonic() > deadline:
            return
        try:
            again = counter.count(functools.partial(trainer.step, trainer.last_batch))
        except UncountedError:
            raise
        except Exception:
            # Such as a schedule that refuses to pass its end. It says nothing of the count.
            traceback.print_exc()
            return
        _check_alike(flops, again)


def _check_alike(one: int, other: int) -> None:
    if not math.isclose(one, other, rel_tol=_TOLERANCE):
        raise UncountedError("they differ from step to step")


def _is_plain(layout: Layout, model: Layout) -> bool:
    """Whether it has the same arrays, and they have an axis for the samples in common."""

    def form(parts: Layout) -> object:
        return [(part.path, part.kind, len(part.shape)) for part in parts]

    shapes = [part.shape for part in layout if part.shape and part.kind != "list"]
    return form(layout) == form(model) and any(
        len({shape[:2][axis] for shape in shapes}) == 1 for axis in (0, -1)
    )


def _in_proportion(timed: Steps, known: dict[Layout, int], full: Work) -> dict[Layout, int]:
    def sides(work: Work) -> list[object]:
        return [side for part in work.layout for side in part.shape]

    def is_shorter(work: Work) -> bool:
        pairs = zip(sides(work), sides(full), strict=False)
        differing = {pair for pair in pairs if pair[0] != pair[1]}
        return len(sides(work)) == len(sides(full)) and differing == {(work.samples, full.samples)}

    others = [work for work in timed if work.layout not in known]
    scaled, whole = (sum(work.samples * timed[work] for work in each) for each in (others, timed))
    if scaled > _SCALED_SHARE * whole or not all(map(is_shorter, others)):
        raise UncountedError(_VARY)
    return {work.layout: known[full.layout] * work.samples // full.samples for work in others}
