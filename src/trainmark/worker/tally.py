"""The samples, tokens and operations in one replica's own batches."""

import itertools
import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from trainmark.data.batch_layout import Layout, layout_of
from trainmark.data.feeds import Feed, Resident, Stream
from trainmark.data.sample_count import SampleCounter
from trainmark.errors import InputError
from trainmark.models.own import Native
from trainmark.worker.own_loader import OwnLoader

_KEYS = ("samples", "tokens", "flops")
SAMPLES_KEY = "Return 'samples', a number or a function of the batch"


class Work(NamedTuple):
    """Of one batch. None is what the user has not stated."""

    layout: Layout
    samples: int
    tokens: int | None
    flops: int | None


# How many steps did each.
Steps = Counter[Work]


class Tally:
    """Notes each batch as it leaves the loader, which may be steps before it is trained on.

    All else waits for the window's end, since reading a number might wait for the device.
    """

    def __init__(self, native: Native, counter: SampleCounter) -> None:
        self.counter = counter
        self._stated = [getattr(native, key) for key in _KEYS]
        self._noted: deque[tuple[Any, ...]] = deque()
        # The first reason to doubt a count, with that count.
        self.doubt: tuple[str, int] | None = None
        self.loader = None if native.loader is None else OwnLoader(native.loader)
        self.first = native.batch if self.loader is None else next(self.loader)
        self._note(self.first)
        self.first_work = self._work(*self._noted[0])

    @property
    def ahead(self) -> int:
        """The batches that have left the loader, and wait for their step."""
        return len(self._noted)

    def feed(self) -> Feed:
        """To be opened once."""
        return Resident([self.first]) if self.loader is None else Stream(self.batches)

    def batches(self) -> Iterator[Any]:
        assert self.loader
        # Not kept, since it would count in the peak memory.
        batch, self.first = self.first, None
        while True:
            yield batch
            self._note(batch := next(self.loader))

    def take(self, steps: int) -> Steps:
        """Of the next steps, which have been made."""
        if self.loader is None:
            return Counter({self._work(*self._noted[0]): steps})
        return Counter(self._work(*self._noted.popleft()) for _ in range(steps))

    def warnings(self, timed: Steps) -> tuple[str, ...]:
        found = []
        if self.doubt:
            reason, samples = self.doubt
            found.append(
                f"a batch was counted as {samples} samples, which may be wrong: {reason}. "
                f"{SAMPLES_KEY}, to settle it"
            )
        layouts = {work.layout for work in timed}
        for key, stated in zip(_KEYS, self._stated, strict=True):
            if stated is None or callable(stated):
                continue
            sizes = set(map(self.counter.count, layouts)) if key == "samples" else layouts
            if len(sizes) > 1:
                found.append(
                    f"'{key}' is one number, but the batches differ in size. "
                    "Make it a function of the batch"
                )
        return tuple(found)

    def _note(self, batch: Any) -> None:
        amounts = (each(batch) if callable(each) else each for each in self._stated)
        self._noted.append((layout_of(batch), *amounts))

    def _work(self, layout: Layout, *amounts: Any) -> Work:
        samples, tokens, flops = (
            None if stated is None else _checked(key, amount, callable(stated))
            for key, stated, amount in zip(_KEYS, self._stated, amounts, strict=True)
        )
        if samples is None:
            samples, reason = self.counter.count(layout)
            if not samples:
                raise InputError(f"a batch holds no array to count samples from. {SAMPLES_KEY}.")
            if reason and not self.doubt:
                self.doubt = reason, samples
        return Work(layout, samples, tokens, flops)


def total(steps: Sequence[Steps], key: str) -> int | None:
    amounts = [(getattr(work, key), n) for work, n in itertools.chain(*map(Counter.items, steps))]
    return None if amounts[0][0] is None else sum(amount * n for amount, n in amounts)


def _checked(key: str, amount: Any, is_from_function: bool) -> int:
    try:
        number = math.nan if isinstance(amount, str | bytes | bool) else float(amount)
    except Exception:  # Each framework has its own complaint about an array of several numbers.
        number = math.nan
    # A batch may be all padding.
    least = 0 if key == "tokens" and is_from_function else 1
    if least <= number < 1e30 and (key == "flops" or number.is_integer()):
        return round(number)
    shape = tuple(getattr(amount, "shape", ()))
    shown = f"an array of shape {shape}" if shape else f"{amount!r:.40}"
    kind = f"a {'number' if key == 'flops' else 'whole number'} of at least {least}"
    if is_from_function:
        raise InputError(f"the function '{key}' must return {kind} for a batch, but gave {shown}.")
    raise InputError(f"'{key}' must be {kind}, or a function of the batch, but is {shown}.")
