"""Seeded weights are made a tensor at a time, with the values of release 0.1.0."""

import tracemalloc
import zlib

import numpy as np
import pytest

from trainmark.models.catalog import MODELS
from trainmark.models.layers import Dense, Sequential
from trainmark.models.weights import initial_weights

# Twenty kernels of 1 MiB.
DEEP = Sequential(*(Dense(512, 512) for _ in range(20)))


def weights_of(name, seed):
    model = MODELS[name]
    return initial_weights(model.build(model.input_shape, model.classes), seed)


def checksum(weights):
    total = 0
    for name, values in weights.items():
        total = zlib.crc32(values.tobytes(), zlib.crc32(f"{name}{values.shape}".encode(), total))
    return total


@pytest.mark.parametrize(
    ("name", "seed", "released"),
    [
        ("lenet", 0, 976333004),
        ("lenet", 7, 2995812342),
        ("resnet20", 0, 3680065963),
        ("lstm-imdb", 3, 2437781655),
        ("vit-s16", 1, 4261621335),
    ],
)
def test_the_values_are_those_of_the_release(name, seed, released):
    assert checksum(weights_of(name, seed)) == released


def test_a_tensor_is_the_same_in_any_order_and_whatever_became_of_the_last_copy():
    weights = weights_of("resnet20", 0)
    for name in np.random.default_rng(0).permutation(list(weights)):
        weights[name].fill(np.nan)
    assert checksum(weights) == 3680065963


def test_the_last_tensor_is_made_without_holding_the_others():
    weights = initial_weights(DEEP, 0)
    tracemalloc.start()
    try:
        last = weights["net/19/kernel"]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 2**20 <= peak < 1.5 * 2**20
    assert np.array_equal(last, dict(initial_weights(DEEP, 0))["net/19/kernel"])


def test_in_order_each_random_number_is_drawn_once(monkeypatch):
    drawn = []

    class Counting(np.random.Generator):
        def standard_normal(self, size, dtype):
            drawn.append(size)
            return super().standard_normal(size, dtype)

    monkeypatch.setattr(np.random, "default_rng", lambda seed: Counting(np.random.PCG64(seed)))
    weights = initial_weights(DEEP, 0)
    assert ("net/19/kernel" in weights, "net/20/kernel" in weights) == (True, False)
    assert (len(weights), drawn) == (40, [])
    dict(weights)
    assert drawn == [(512, 512)] * 20
