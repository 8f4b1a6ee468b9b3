"""The shapes of a native model's batches, as a record keeps them."""

from collections.abc import Collection

from trainmark.data.batch_layout import Path
from trainmark.data.batches import Shape
from trainmark.schema.record import BatchShapes
from trainmark.worker.tally import Work


def batch_shapes(batches: Collection[Work]) -> BatchShapes:
    sizes = {work.samples for work in batches}
    if len(sizes) == 2:
        # An epoch's last batch may be short, and whether a run gets that far is chance.
        batches = [work for work in batches if work.samples == max(sizes)]
    merged: dict[Path, Shape] = {}
    for work in batches:
        for path, shape in _arrays(work):
            merged[path] = _common(merged.get(path, shape), shape)
    return tuple(merged.values())


def _arrays(work: Work) -> list[tuple[Path, Shape]]:
    """A list with an array for each sample counts as one array, as if it had been stacked."""
    lists = [p for p in work.layout if p.kind == "list" and p.shape == (work.samples,)]
    found = []
    for part in (part for part in work.layout if part.kind == "array"):
        if around := next((each for each in lists if part.is_within(each)), None):
            path = (*around.path, ..., *part.path[len(around.path) + 1 :])
            found.append((path, (work.samples, *part.shape)))
        else:
            found.append((part.path, part.shape))
    return found


def _common(one: Shape, other: Shape) -> Shape:
    if len(one) != len(other):
        return (None,) * max(len(one), len(other))
    return tuple(side if side == same else None for side, same in zip(one, other, strict=True))
