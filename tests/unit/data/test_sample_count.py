"""How many samples a user's batch is taken to hold."""

import dataclasses
from collections import UserDict, defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from trainmark.data.batch_layout import layout_of
from trainmark.data.batches import map_arrays
from trainmark.data.sample_count import SampleCounter


def floats(*shape):
    return np.zeros(shape, np.float32)


def ints(*shape):
    return np.zeros(shape, np.int64)


def detection(*sides):
    images = [floats(3, side, side) for side in sides]
    return images, [{"boxes": floats(3, 4), "labels": ints(3)} for _ in sides]


def graphs(**more):
    return {"x": floats(50, 7), "edge_index": ints(2, 90), "batch": ints(50), "y": ints(4), **more}


def count(batch, batch_size=None):
    samples, doubt = SampleCounter(batch_size).count(layout_of(batch))
    return samples, doubt is not None


CLEAR = {
    "one array": floats(4, 9),
    "inputs and targets in a list": [ints(4, 9), ints(4, 9)],
    "ids, mask, types and labels": [ints(4, 9)] * 4,
    "a scalar first": (np.float32(0.5), 7, floats(4, 9), ints(4)),
    "two views and labels": ([floats(4, 3, 8, 8)] * 2, ints(4)),
    "two inputs, and labels": {"x": [floats(4, 9)] * 2, "y": ints(4)},
    "noisy and clean": [floats(4, 9)] * 2,
    "a value and a target": [floats(4)] * 2,
    "inputs and targets of several kinds": ((floats(4, 9), ints(4)), (ints(4, 2), floats(4))),
    "positions": {"ids": ints(4, 9), "position_ids": ints(4, 9)},
    "strings": ["a", "b", "c", "d"],
    "strings and labels": (("a", "b", "c", "d"), ints(4)),
    "a size beside them": {"x": floats(4, 9), "size": (224, 224), "name": "train"},
    "a sparse matrix": (sparse.eye(4, 99).tocsr(), ints(4)),
    "graphs with boundaries": graphs(ptr=ints(5)),
    "graphs that say": SimpleNamespace(**graphs(), num_graphs=4),
    "a reference to its data set": SimpleNamespace(x=floats(4), of=SimpleNamespace(x=floats(99))),
}
DOUBTFUL = {
    "ids and offsets": (ints(100), ints(4), ints(4)),
    "ids, weights and offsets": [ints(100), floats(100), ints(4), ints(4)],
    "time-major with labels": (ints(30, 4), ints(4)),
    "time-major source and target": (ints(30, 4), ints(21, 4)),
    "class weights first": (floats(10), floats(4, 9), ints(4)),
    "detection": detection(8, 9, 10, 11),
    "detection where all has three rows": detection(8, 8, 8, 8),
    "images alone": [floats(3, 8, 8)] * 4,
    "images and labels": ([floats(3, 8, 8)] * 4, ints(4)),
    "images in a tuple": (floats(3, 8, 8),) * 4,
    "a size in a list": {"x": floats(4, 9), "size": [224, 224]},
    "class weights last": (floats(4, 9), floats(10)),
    "sequences": [floats(length, 5) for length in (9, 8, 7, 6)],
    "pairs": [(floats(9), ints())] * 4,
    "records": [{"image": floats(3, 8, 8), "height": 8}] * 4,
    "graphs": graphs(),
    "graphs in a tuple": tuple(graphs().values()),
    "waveforms": {"wav": [floats(1600)] * 4},
    "waveforms alone": [floats(1600)] * 4,
    "packed tokens": {"ids": ints(1, 100), "labels": ints(1, 100), "cu_seqlens": ints(5)},
}


@pytest.mark.parametrize("name", CLEAR)
def test_a_batch_that_leaves_no_doubt_is_counted_without_a_warning(name):
    assert count(CLEAR[name]) == count(CLEAR[name], batch_size=4) == (4, False)


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_batch_whose_parts_disagree_is_counted_with_a_doubt_until_a_batch_size_settles_it(name):
    assert count(DOUBTFUL[name]) == (4, True)
    assert count(DOUBTFUL[name], batch_size=4) == (4, name == "packed tokens")


MICRO_BATCHES = {
    "pairs": lambda n: [(floats(16, 9), ints(16))] * n,
    "pairs in a tuple": lambda n: ((floats(16, 9), ints(16)),) * n,
    "records": lambda n: [{"ids": ints(16, 9), "labels": ints(16, 9)}] * n,
    "objects": lambda n: [Pair(floats(16, 9))] * n,
    "under a key": lambda n: {"micro": [(floats(16, 9), ints(16))] * n},
}


@pytest.mark.parametrize("items", [2, 3, 8])
@pytest.mark.parametrize("name", MICRO_BATCHES)
def test_micro_batches_are_added_up_and_doubted_unless_their_sum_is_the_batch_size(name, items):
    batch = MICRO_BATCHES[name](items)
    assert count(batch, batch_size=16) == (16 * items, True)
    assert count(batch, batch_size=16 * items) == (16 * items, False)
    assert count(batch)[1]


@pytest.mark.parametrize(
    "batch",
    [
        ([floats(4, 9)] * 2, [floats(4)] * 2),
        ([floats(4, 9)] * 4, [ints(4)] * 4),
        {"views": [floats(4, 9)] * 2},
        {"a": [floats(4, 9)] * 2, "b": [ints(4)] * 3},
        {"ids": [[1, 2, 3, 4], [5, 6, 7, 8]]},
        [floats(4, 9)] * 3,
    ],
)
def test_a_list_with_no_array_beside_it_is_doubted_even_if_its_items_have_the_batch_size(batch):
    assert count(batch)[1]
    assert count(batch, batch_size=4) == (4, True)


@pytest.mark.parametrize("items", [1, 2])
def test_a_few_waveforms_are_not_counted_by_their_length(items):
    for batch in ({"wav": [floats(1600)] * items}, [floats(1600)] * items):
        assert count(batch) == (items, True)


def test_one_row_with_positions_may_be_several_sequences():
    flat = {"ids": ints(1, 40), "position_ids": ints(1, 40)}
    assert (count(flat), count({**flat, "attention_mask": ints(1, 40)})) == ((1, True), (1, False))
    assert (count(flat, batch_size=4), count(flat, batch_size=1)) == ((4, True), (1, False))


def test_more_inputs_beside_those_of_the_batch_size_are_a_doubt():
    assert count((floats(4, 9), ints(4), floats(28, 9)), batch_size=4) == (4, True)


def test_a_number_of_features_is_not_taken_for_the_batch_size():
    assert count((floats(8, 32), ints(8)), batch_size=32) == (8, False)


def test_a_batch_size_on_the_second_axis_is_doubted_unless_the_layers_bear_it_out():
    layout = layout_of((ints(30, 4), ints(30, 4)))
    assert SampleCounter(4, time_major=True).count(layout) == (4, None)
    assert "second axis" in SampleCounter(4).count(layout).doubt


def test_a_last_batch_of_three_is_not_taken_for_channels():
    counter = SampleCounter()
    layouts = [layout_of([floats(rows, 9, 5)] * 2) for rows in (8, 3)]
    assert list(map(counter.count, layouts)) == [(8, None), (3, None)]


@given(st.lists(st.integers(1, 40), min_size=1), st.integers(1, 8), st.integers(1, 8))
def test_a_short_batch_is_counted_on_the_axis_that_had_the_batch_size(lengths, full, short):
    size = 50 + full
    for make in (lambda n, length: (ints(length, n),) * 2, lambda n, side: detection(*[side] * n)):
        counter = SampleCounter(size)
        sizes = [*[size] * len(lengths), short]
        batches = map(make, sizes, [*lengths, lengths[0]])
        assert [counter.count(layout_of(each)).samples for each in batches] == sizes


@dataclasses.dataclass(frozen=True)
class Pair:
    x: object
    parent: object = None


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (Pair, lambda batch: batch.x),
        (lambda x: Pair(Pair(x)), lambda batch: batch.x.x),
        (lambda x: UserDict(x=x), lambda batch: batch["x"]),
        (lambda x: defaultdict(list, x=x), lambda batch: batch["x"]),
        (lambda x: Attributes(x=x), lambda batch: batch.x),
    ],
)
def test_a_placed_batch_keeps_its_class_and_leaves_the_original_whole(make, read):
    batch = make(floats(2))
    placed = map_arrays(lambda array: array + 1, batch)
    assert type(placed) is type(batch)
    assert (read(placed).tolist(), read(batch).tolist()) == ([1, 1], [0, 0])


def test_a_batch_may_refer_to_itself():
    batch = Pair(floats(4))
    object.__setattr__(batch, "parent", batch)
    assert count(batch) == (4, False)
