"""Images that can be read only a group at a time, such as Parquet's row groups.

`Order` keeps to a few groups at once. One worker unpacks each into a spool, and all read it there.
"""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from trainmark.data.decoding import Encoded, check_size
from trainmark.data.feeds import Array
from trainmark.data.order import Groups
from trainmark.data.spool import Spool
from trainmark.errors import InputError

ROWS_AT_ONCE = 32
_SHUFFLED_BYTES = 32 * 2**20
_GROUPS_CHECKED, _IMAGES_CHECKED_IN_EACH = 8, 250


class Group(NamedTuple):
    # For messages: its file, and how many of that file's rows come before it.
    file: str
    first_row: int
    rows: int
    stored_bytes: int
    read: Callable[[], Iterator[bytes]]


class GroupedImages:
    def __init__(self, groups: Sequence[Group], labels: Array) -> None:
        """There is a label for each row. A row whose label is negative is left out."""
        self._groups, self._labels, self._rows = groups, labels, np.flatnonzero(labels >= 0)
        self._first_rows = np.cumsum([0, *(group.rows for group in groups)])
        row_bytes = sum(group.stored_bytes for group in groups) // max(1, len(labels))
        self.groups = Groups(
            np.searchsorted(self._rows, self._first_rows), _SHUFFLED_BYTES // (row_bytes + 1) + 1
        )
        self._spool = Spool(len(self), 2 * self.groups.largest)

    def holding(self, samples: int) -> "GroupedImages":
        """With a spool of their own, which must be made before a loader's processes are forked."""
        images = copy.copy(self)
        images._spool = Spool(len(self), samples)
        return images

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Encoded:
        number, content = int(self.groups.of(index)), self._spool.get(index)
        if content is None:
            with self._spool.claim(number, wait=True):
                if (content := self._spool.get(index)) is None:
                    content = self._unpack(number, index)
        return self._encoded(number, index, content)

    def read_ahead(self, samples: Array) -> None:
        """So that the other workers do not all stop for the one that unpacks a group."""
        missing = samples[~self._spool.holds(samples)]
        for number, sample in dict(zip(self.groups.of(missing), missing, strict=True)).items():
            # Damage is reported by the step that needs the sample.
            with suppress(InputError), self._spool.claim(number, wait=False) as claimed:
                if claimed and not self._spool.holds(sample):
                    self._unpack(number, sample)

    def sample(self) -> Iterator[Encoded]:
        """The first images of a few groups, since images from all over would take every group."""
        numbers = np.linspace(0, len(self._groups) - 1, min(len(self._groups), _GROUPS_CHECKED))
        for number in numbers.round().astype(int).tolist():
            contents = itertools.islice(self._contents(number), _IMAGES_CHECKED_IN_EACH)
            for index, content in enumerate(contents, self.groups.bounds[number]):
                yield self._encoded(number, index, content)

    def _unpack(self, number: int, wanted: int) -> bytes:
        contents, index, found = self._contents(number), int(self.groups.bounds[number]), b""
        while some := list(itertools.islice(contents, ROWS_AT_ONCE)):
            self._spool.add(index, some)
            if index <= wanted < index + len(some):
                found = some[wanted - index]
            index += len(some)
        return found

    def _contents(self, number: int) -> Iterator[bytes]:
        kept = self._labels[self._first_rows[number] : self._first_rows[number + 1]] >= 0
        return itertools.compress(self._groups[number].read(), kept)

    def _encoded(self, number: int, index: int, content: bytes) -> Encoded:
        group, row = self._groups[number], self._rows[index]
        name = f"{group.file}, sample {group.first_row + row - self._first_rows[number] + 1},"
        check_size(name, len(content))
        return Encoded(name, content, int(self._labels[row]))
