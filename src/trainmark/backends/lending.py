"""Batches for a user's code, which may change them, although a batch may be needed again."""

from collections.abc import Callable
from typing import Any

from trainmark.data.batches import Owners, copied, is_array, is_object, map_arrays, parts_of


class Lender:
    """The first loan shows what the code changes, and only that is copied in later steps."""

    def __init__(self, clone: Callable[[Any], Any], version: Callable[[Any], object]) -> None:
        """An array's `version` changes when it is written to."""
        self._clone, self._version = clone, version
        self.lend: Callable[[Any], Any] = self._first

    def _first(self, batch: Any) -> Any:
        try:
            spare, loan = map_arrays(self._clone, batch), copied(batch)
        except Exception:  # A class that moves itself to the device need not allow copies.
            self.lend = _shallow_copy
            return self.lend(batch)
        contents = _contents(loan)
        arrays = [each for _, each in contents if is_array(each)]
        versions = list(map(self._version, arrays))

        def second(following: Any) -> Any:
            if versions != list(map(self._version, arrays)):
                self.lend = lambda each: map_arrays(self._clone, spare if each is batch else each)
            else:
                is_changed = _identities(contents) != _identities(_contents(loan))
                self.lend = copied if is_changed else _shallow_copy
            return self.lend(following)

        self.lend = second
        return loan


def _shallow_copy(batch: Any) -> Any:
    """It costs next to nothing, and serves code that changes only some of its batches."""
    return batch.copy() if type(batch) in (dict, list) else batch


def _contents(value: Any, owners: Owners = ()) -> list[tuple[Any, Any]]:
    if is_array(value):
        return [(None, value)]
    parts = dict(enumerate(value)) if type(value) is list else parts_of(value, owners)
    owners = (*owners, value) if is_object(value) else owners
    return [pair for key, part in parts.items() for pair in ((key, part), *_contents(part, owners))]


def _identities(contents: list[tuple[Any, Any]]) -> list[tuple[Any, int]]:
    return [(key, id(part)) for key, part in contents]
