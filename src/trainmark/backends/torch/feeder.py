"""Batches for PyTorch, with images decoded by a `DataLoader`'s processes."""

import copy
import itertools
import math
import mmap
from collections import UserDict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from trainmark.backends.feeder import Batches, Feeder, WaitTimer
from trainmark.backends.setup import Setup
from trainmark.data.batches import Owners
from trainmark.data.feeds import PREFETCH, Array, Loader, raise_fault


class _Steps(Dataset):
    def __init__(self, loader: Loader, setup: Setup) -> None:
        self._load = loader.load
        vectorised = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        self._resize = _resize if setup.tuning and vectorised else None
        # Fresh shared memory for each batch costs a page fault per 4 kB, on both sides. A GPU's
        # batches still travel that way, to be pinned by the loader's own thread.
        self._ring = _ring(loader) if setup.tuning and setup.device == "cpu" else None

    def __getitem__(self, step: int) -> tuple[Any, Any, bytes]:
        images, labels, fault = self._load(step, self._resize)
        if self._ring is None:
            return torch.from_numpy(images), labels.tolist(), fault.tobytes()
        self._ring[step % len(self._ring)] = images
        return step % len(self._ring), labels.tolist(), fault.tobytes()

    def received(self, loaded: Any) -> tuple[torch.Tensor, torch.Tensor]:
        images, labels, fault = loaded
        raise_fault(np.frombuffer(fault, np.uint8))
        if self._ring is not None:
            images = torch.from_numpy(self._ring[images])
        return images, torch.tensor(labels)


def _ring(loader: Loader) -> Array:
    """A place that forked processes share, for each batch on its way and the one being read."""
    shape = (PREFETCH * loader.workers + 1, *loader.shape)
    return np.ndarray(shape, np.uint8, mmap.mmap(-1, math.prod(shape)))


def _resize(image: Any, box: tuple[int, int, int, int], size: tuple[int, int]) -> Array:
    """Pillow's own bilinear filter, as PyTorch vectorises it."""
    crop = image.crop(box)
    pixels = torch.frombuffer(bytearray(crop.tobytes()), dtype=torch.uint8)
    planes = pixels.view(1, crop.height, crop.width, -1).permute(0, 3, 1, 2)
    resized = torch.nn.functional.interpolate(planes, size, mode="bilinear", antialias=True)
    return np.asarray(resized.permute(0, 2, 3, 1).numpy())


class TorchFeeder(Feeder):
    def __init__(self, setup: Setup, waiting: WaitTimer, device: torch.device) -> None:
        super().__init__(setup, waiting)
        self.device, self.dtype = device, getattr(torch, setup.weight_dtype)
        self._pins = device.type == "cuda" and setup.tuning

    def to_device(self, values: Any) -> torch.Tensor:
        tensor = torch.as_tensor(values)
        if self._pins and not tensor.is_cuda and tensor.layout == torch.strided:
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def place_part(self, value: Any, owners: Owners) -> Any:
        if isinstance(value, torch.Tensor):
            return self.to_device(value)
        if isinstance(value, dict | UserDict) or not callable(getattr(type(value), "to", None)):
            return super().place_part(value, owners)
        # It knows what must stay on the host, as a PackedSequence's sizes must. Some move in place.
        own = copy.copy(value)
        moved = own.to(self.device)
        return own if moved is None else moved

    def arrange(self, inputs: torch.Tensor) -> torch.Tensor:
        if not inputs.is_floating_point():
            return inputs
        images = inputs.permute(0, 3, 1, 2).to(self.dtype)
        if self.setup.channels_last:
            return images
        # `contiguous` would leave a one-channel image with channels-last strides.
        return images.clone(memory_format=torch.contiguous_format)

    def load(self, loader: Loader) -> Batches:
        scale, shift = self.to_device(loader.scale), self.to_device(loader.shift)
        steps = _Steps(loader, self.setup)
        batches = DataLoader(
            steps,
            batch_size=None,
            sampler=itertools.count(),
            num_workers=loader.workers,
            prefetch_factor=PREFETCH,
            pin_memory=self._pins,
            multiprocessing_context="fork",
        )
        for images, labels in self._copied_ahead(map(steps.received, batches)):
            if images.is_cuda:
                yield self.arrange(torch.addcmul(shift, images, scale)), labels
            else:
                yield self.arrange(_normalised_on_one_thread(images.numpy(), loader)), labels

    def wait(self, batch: Any) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def _copied_ahead(self, batches: Iterator[Any]) -> Iterator[Any]:
        """On a stream of their own, so that a copy overlaps the steps that are still queued."""
        if not self._pins:
            yield from ([self.to_device(each) for each in batch] for batch in batches)
            return
        copying, training = torch.cuda.Stream(self.device), torch.cuda.current_stream(self.device)
        for batch in batches:
            with torch.cuda.stream(copying):
                placed = [self.to_device(each) for each in batch]
            training.wait_stream(copying)
            for tensor in placed:
                tensor.record_stream(training)
            yield placed


def _normalised_on_one_thread(images: Array, loader: Loader) -> torch.Tensor:
    """PyTorch's threads would spin afterwards, on the cores that the loader's processes need."""
    floats = np.empty(images.shape, np.float32)
    for image, result in zip(images, floats, strict=True):
        np.multiply(image, loader.scale, out=result)
        result += loader.shift
    return torch.from_numpy(floats)
