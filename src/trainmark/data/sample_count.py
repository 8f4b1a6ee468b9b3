"""How many samples a user's batch holds, where the user has not said."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from trainmark.data.batch_layout import Layout, Part, Path, are_images, is_waveform

_SHOWN_PARTS = 4
# A batch of more arrays than this, all alike, is likelier a list of samples.
_MOST_FIELDS = 6
# One more than there are samples: where each starts, and where the last ends.
_BOUNDARIES = ("ptr", "cu_seqlens", "cu_seq_lens", "row_splits", "indptr")
_POSITIONS = frozenset(["position_ids", "seq_idx", "segment_ids"])


class Count(NamedTuple):
    # 0 for a batch that has nothing to count.
    samples: int
    # Why it may be wrong.
    doubt: str | None = None


class SampleCounter:
    """For the batches of one loader, in their order."""

    def __init__(self, batch_size: int | None = None, time_major: bool = False) -> None:
        """`batch_size` is what the user's function was given."""
        self._batch_size, self.time_major = batch_size, time_major
        # The axes that had that length, by which a short batch is then counted.
        self._axes: frozenset[tuple[Path, int]] = frozenset()
        # Whether a list's items are taken for micro-batches, whose rows are added up.
        self.adds_up = False
        self._is_split = False
        self._clear_paths: tuple[Path, ...] = ()
        self._remembered = functools.lru_cache(maxsize=1024)(self._count)

    def count(self, layout: Layout) -> Count:
        return self._remembered(layout, self.time_major)

    def _count(self, layout: Layout, time_major: bool) -> Count:
        micro = _micro_batches(layout)
        if self._batch_size and not (self._axes or self.adds_up):
            self._find_batch_size(layout, micro, self._batch_size)
        if self.adds_up and micro:
            reason = f"its {len(micro)} items were taken for micro-batches, and added up"
            return Count(sum(micro), None if self._is_split else reason)
        found = {
            (side, axis)
            for part in layout
            for axis, side in enumerate(part.shape[:2])
            if side and (part.path, axis) in self._axes
        }
        parts = _witnesses(layout)
        rows, paths = _rows(parts), tuple(part.path for part in parts)
        if len(found) == 1:
            samples, axis = found.pop()
            # They might be several batches, whose gradients the step accumulates.
            is_open = axis == 1 and len(rows) == 1 and not time_major
            reason = f"{_describe(parts[:1])} has the batch size on its second axis"
            matched = {path for path, _ in self._axes}
            other = _list_doubt(layout, matched, samples) or _more_samples(parts, matched, samples)
            return Count(samples, reason if is_open else other)
        keys = {part.path[-1] for part in parts if part.path}
        if rows == [1] and keys & _POSITIONS and "attention_mask" not in keys:
            reason = "it has positions and no mask, so its one row may hold several sequences"
            return Count(self._batch_size or 1, reason)
        sequences = first_sequences(layout)
        if time_major and sequences and sequences.shape[1]:
            reason = f"the model's layers take {_describe([sequences])} as positions by samples"
            return Count(sequences.shape[1], reason)
        # A batch of three is not three channels, if larger ones have come before it.
        if len(rows) == 1 and paths == self._clear_paths:
            return Count(rows[0])
        count = _infer(layout)
        if not count.doubt:
            self._clear_paths = paths
        return count

    def _find_batch_size(self, layout: Layout, micro: Sequence[int], size: int) -> None:
        self._axes = _axes_of_length(layout, size)
        if len(micro) > 1 and len(set(micro)) == 1:
            self._is_split = not self._axes and sum(micro) == size
            self.adds_up = self._is_split or (micro[0] == size and _lists_records(layout))


def first_sequences(layout: Layout) -> Part | None:
    """The array that would be time-major, unless the batch rules that out."""
    parts = _witnesses(layout)
    is_settled = len(_rows(parts)) == 1 and any(len(part.shape) == 1 for part in parts)
    if is_settled or any(part.kind == "pack" for part in parts):
        return None
    return next((part for part in parts if len(part.shape) > 1), None)


def first_rows(layout: Layout) -> int:
    return next((part.shape[0] or 0 for part in _witnesses(layout)), 0)


def _infer(layout: Layout) -> Count:
    parts = _witnesses(layout)
    if not parts:
        return Count(0)
    listed = _witnesses(layout, by_lists=True)
    rows, lengths = _rows(parts), _rows(listed)
    if len(rows) == 1:
        # Labels beside a list, such as one of several views, say that it is no list of samples.
        if any(part.kind != "list" for part in listed):
            return Count(rows[0])
        whole, first = listed[0], parts[0]
        is_of_images = are_images(first.shape, lengths[0])
        if lengths == rows and (is_of_images or rows == [1]):
            return Count(rows[0])
        is_of_records = len(first.path) > len(whole.path) + 1
        is_long = not whole.path and lengths[0] > _MOST_FIELDS and len(first.shape) < 4
        reason = f"{whole.name} lists {lengths[0]} items, each of {rows[0]} rows"
        is_of_samples = is_of_images or is_of_records or is_long or is_waveform(first.shape)
        return Count(lengths[0] if is_of_samples else rows[0], reason)
    reason = f"its parts disagree ({_describe(listed)})"
    return Count(_likeliest(parts, listed), reason)


def _micro_batches(layout: Layout) -> list[int]:
    """The rows of each item, if all of the batch is in lists whose items could be batches."""
    lists = _witnesses(layout, by_lists=True)
    if any(part.kind != "list" for part in lists) or len(_rows(lists)) != 1:
        return []
    rows: dict[object, set[int]] = {}
    for part in _witnesses(layout):
        whole = next(each for each in lists if part.is_within(each))
        rows.setdefault(part.path[len(whole.path)], set()).add(part.shape[0] or 0)
    return [each.pop() for each in rows.values()] if set(map(len, rows.values())) == {1} else []


def _lists_records(layout: Layout) -> bool:
    """Records such as (x, y) are likelier micro-batches than views of the same samples."""
    whole, *others = _witnesses(layout, by_lists=True)
    first = _witnesses(layout)[0]
    is_image = first.shape[0] == whole.shape[0] and are_images(first.shape, first.shape[0] or 0)
    return not (others or is_image) and len(first.path) > len(whole.path) + 1


def _list_doubt(layout: Layout, paths: set[Path], samples: int) -> str | None:
    """If only the items of lists have the batch size, each may be a batch of its own."""
    outer = _witnesses(layout, by_lists=True)
    if any(part.path in paths and part.kind != "list" for part in outer):
        return None
    for whole in outer:
        items = [part for part in layout if part.is_within(whole) and part.path in paths]
        length = whole.shape[0] or 0
        is_pair = not whole.path and len(layout) == 3
        if items and length > 1 and not is_pair:
            if length == samples and are_images(items[0].shape, length):
                return None
            return f"{whole.name} lists {length} items, and each may be a batch of that size"
    return None


def _more_samples(parts: Sequence[Part], paths: set[Path], samples: int) -> str | None:
    """Such as unlabelled inputs beside the labelled ones."""
    forms = {
        part.shape[1:] for part in parts if part.path in paths and part.shape[0] == samples
    } - {()}
    if any(part.shape[0] != samples and part.shape[1:] in forms for part in parts):
        return f"its parts disagree ({_describe(parts)})"
    return None


def _likeliest(parts: Sequence[Part], listed: Sequence[Part]) -> int:
    for part in parts:
        if part.kind == "pack":
            return part.shape[0] or 0
        if part.path and str(part.path[-1]).startswith(_BOUNDARIES):
            return max(1, (part.shape[0] or 0) - 1)
    if len(lengths := _rows(listed)) == 1:
        return lengths[0]
    # Time-major arrays, perhaps with a label for each sample.
    if len(seconds := {part.shape[:2][-1] for part in parts}) == 1 and None not in seconds:
        return seconds.pop() or 0
    edges = [part for part in parts if len(part.shape) == 2 and part.shape[0] == 2]
    if len(edges) == 1 and len(parts) > 2 and len(_rows(parts)) > 2:
        return min(_rows([part for part in parts if part not in edges]))
    votes = Counter(part.shape[0] or 0 for part in listed)
    # Among equals the last wins, since labels come last and have a row for each sample.
    best = max(
        reversed(listed),
        key=lambda part: (votes[part.shape[0] or 0], part.kind != "column", len(part.shape) > 1),
    )
    return best.shape[0] or 0


def _axes_of_length(layout: Layout, length: int) -> frozenset[tuple[Path, int]]:
    parts = _witnesses(layout)
    lists = [part for part in _witnesses(layout, by_lists=True) if part.kind == "list"]
    # A length that all other arrays contradict is a coincidence, such as a number of features.
    agree = len(_rows(parts)) == 1
    seconds = [part for part in parts if part.shape[1:2] == (length,)]
    choices = (
        ([part for part in parts if part.shape[0] == length] if agree else [], 0),
        ([part for part in lists if part.shape[0] == length], 0),
        ([part for part in parts if part.shape[0] == length], 0),
        (seconds if seconds == parts or not agree else [], 1),
    )
    found, axis = next((choice for choice in choices if choice[0]), ([], 0))
    return frozenset((part.path, axis) for part in found)


def _witnesses(layout: Layout, by_lists: bool = False) -> list[Part]:
    """The parts whose rows may be the samples. A pack, or a list, speaks for what is in it."""
    found: list[Part] = []
    whole = None
    for part in layout:
        if (whole and part.is_within(whole)) or (part.kind == "list" and not by_lists):
            continue
        if part.kind in ("pack", "list"):
            whole = part
        if part.shape and part.shape[0]:
            found.append(part)
    return found


def _rows(parts: Sequence[Part]) -> list[int]:
    return list(dict.fromkeys(part.shape[0] or 0 for part in parts))


def _describe(parts: Sequence[Part]) -> str:
    shown = [
        f"{part.name} of {'x'.join(str(side or '?') for side in part.shape)}"
        for part in parts[:_SHOWN_PARTS]
    ]
    return ", ".join(shown) + ", ..." * (len(parts) > _SHOWN_PARTS)
