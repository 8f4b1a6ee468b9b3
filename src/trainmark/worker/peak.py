"""The most that a device can compute, from a short run of square matrix products."""

import functools
import math
import time
from collections.abc import Callable

import numpy as np

from trainmark.backends.base import Runtime
from trainmark.backends.setup import Setup
from trainmark.models.weights import Array
from trainmark.record import Peak
from trainmark.worker.timing import Clock

# From a matrix to a function that squares it so many times.
Squarer = Callable[[Array], Callable[[int], object]]

_SIDES = (256, 512, 1024, 2048, 4096)
_LONGEST_PRODUCT_SECONDS = 0.03
_SAMPLE_SECONDS, _SAMPLES = 0.012, 4


def measure_peak(runtime: Runtime, setup: Setup) -> Peak:
    def own(replica: int) -> Squarer:
        return functools.partial(runtime.squarer, dtype=setup.compute_dtype, replica=replica)

    try:
        if setup.device == "gpu":
            rate = sum(best_rate(own(replica)) for replica in range(len(setup.seat.device_ids)))
        else:
            # A framework's product may be far below what the cores can do: for want of the
            # right instructions, or because it emulates a format that float32 would hold.
            rate = max(best_rate(_numpy_squarer), best_rate(own(0)))
    except Exception as error:  # The training has been measured, and stands.
        summary = " ".join(str(error).split())[:200]
        return Peak(None, f"the matrix product failed: {type(error).__name__}: {summary}")
    return Peak(rate)


def best_rate(squarer: Squarer, clock: Clock = time.perf_counter) -> float:
    """In FLOP/s, on the largest matrix that is still quick."""

    def seconds(square: Callable[[int], object], times: int) -> float:
        start = clock()
        square(times)
        return (clock() - start) / times

    side, larger = 0, _SIDES[0]
    while larger > side:
        side = larger
        square = squarer(_matrix(side))
        square(1)
        each = seconds(square, 1)
        quick = (n for n in _SIDES if each * (n / side) ** 3 <= _LONGEST_PRODUCT_SECONDS)
        larger = max(quick, default=side)
    times = math.ceil(_SAMPLE_SECONDS / each)
    samples = _SAMPLES if each <= 2 * _LONGEST_PRODUCT_SECONDS else 0
    return 2 * side**3 / min([each, *(seconds(square, times) for _ in range(samples))])


def _matrix(side: int) -> Array:
    """Varied values, since a GPU draws less power on uniform ones, and so clocks higher."""
    tile = np.random.default_rng(0).standard_normal((_SIDES[0],) * 2, np.float32)
    return np.tile(tile, (side // len(tile),) * 2)


def _numpy_squarer(matrix: Array) -> Callable[[int], object]:
    product = np.empty_like(matrix)
    return lambda times: [np.matmul(matrix, matrix, out=product) for _ in range(times)]
