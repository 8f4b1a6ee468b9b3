"""The batches that one call of a model's train function takes, which each backend hands over in
its own way."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from trainmark.backends.hooks import Listener
from trainmark.backends.view import leaves


def samples_in(batch: Any, axis: int = 0, length: Callable[[Any, int], int] | None = None) -> int:
    """The length that its inputs and targets share, or 0 if they share none."""
    arrays = (each for each in leaves(batch) if len(getattr(each, "shape", ())) > axis)
    lengths = {length(each, axis) if length else each.shape[axis] for each in arrays}
    return int(lengths.pop() or 0) if len(lengths) == 1 else 0


class BatchWatcher:
    """PyTorch's train function takes a list, and so does `train_on_batch`, or a generator."""

    def __init__(self, listener: Listener) -> None:
        self._now, self._guarded = listener.now, listener.guarded
        # Running totals. `unsized` counts the batches whose samples could not be told.
        self.batches = self.samples = self.unsized = 0
        self.wait_seconds: float | None = None

    def call(self, function: Callable[..., Any], model: Any, *arguments: Any) -> tuple[Any, Any]:
        """What the train function returns, and the logs in that."""
        logs = function(self._watched(arguments[0], model))
        return logs, logs

    def _watched(self, batches: Iterable[Any], model: Any) -> Iterable[Any]:
        if not isinstance(batches, list):
            return self._drawn(iter(batches), model)
        for batch in batches:
            self._guarded(self._note, batch, model)
        return batches

    def _drawn(self, batches: Iterator[Any], model: Any) -> Iterator[Any]:
        while True:
            start = self._now()
            batch = next(batches, None)
            self._waited_since(start)
            if batch is None:
                return
            self._guarded(self._note, batch, model)
            yield batch

    def _waited_since(self, start: float) -> None:
        self.wait_seconds = (self.wait_seconds or 0.0) + self._now() - start

    def _note(self, batch: Any, model: Any) -> None:
        self._add(samples_in(batch))

    def _add(self, samples: int, batches: int = 1) -> None:
        self.batches += batches
        self.samples += samples * batches
        self.unsized += not samples


class JaxBatchWatcher(BatchWatcher):
    def __init__(self, listener: Listener) -> None:
        from keras.src.trainers.data_adapters.data_adapter import DataAdapter

        super().__init__(listener)
        # Newer versions stack the batches of one execution, where older ones draw them in turn.
        self._stacks = "super_batch" in inspect.signature(DataAdapter.get_jax_iterator).parameters

    def call(self, function: Callable[..., Any], model: Any, *arguments: Any) -> tuple[Any, Any]:
        state, batches = arguments
        returned = function(state, self._watched(batches, model))
        return returned, returned[0]

    def _note(self, batch: Any, model: Any) -> None:
        if type(batch).__name__ == "PartialBatchList":
            for each in batch:
                self._add(samples_in(each, 0, _local_length))
        elif self._stacks and model.steps_per_execution > 1:
            self._add(samples_in(batch, 1, _local_length), next(leaves(batch)).shape[0])
        else:
            self._add(samples_in(batch, 0, _local_length))


def _local_length(array: Any, axis: int) -> int:
    """An array may span several processes, and each must count only its own share."""
    if getattr(array, "is_fully_addressable", True):
        return int(array.shape[axis])
    processes = {device.process_index for device in array.sharding.device_set}
    return int(array.shape[axis]) // len(processes)
