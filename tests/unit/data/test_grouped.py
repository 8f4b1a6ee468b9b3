"""Reading images that are stored in groups: the order, and how often a group is unpacked."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainmark.data import photos
from trainmark.data.dataset import Dataset
from trainmark.data.grouped import Group, GroupedImages
from trainmark.data.order import Groups, Order
from trainmark.data.spool import Spool

ROWS, GROUPS = 50, 200


@given(
    st.lists(st.integers(0, 30), min_size=1, max_size=20).filter(lambda sizes: sum(sizes) >= 32),
    st.integers(1, 4),
    st.integers(1, 8),
    st.integers(1, 50),
)
def test_ranks_have_every_sample_once_but_for_the_short_batch(sizes, ranks, batch_size, spread):
    groups, samples = Groups(np.cumsum([0, *sizes]), spread), sum(sizes)
    order = Order(samples=samples, batch_size=batch_size, seed=0, ranks=ranks, groups=groups)
    shares = [replace(order, rank=rank).epoch(1) for rank in range(ranks)]
    assert {share.shape for share in shares} == {(samples // (ranks * batch_size), batch_size)}
    assert len(np.unique(shares)) == np.size(shares)


def order_of(rank=0, ranks=1, **changes):
    groups = Groups(np.arange(GROUPS + 1) * ROWS, 100)
    options = {"samples": GROUPS * ROWS, "batch_size": 40 // ranks, "seed": 0, "groups": groups}
    return Order(**options | changes, rank=rank, ranks=ranks)


def test_ranks_share_the_same_global_batches_and_hardly_any_group():
    shares = [order_of(rank, 4).epoch(0) for rank in range(4)]
    assert np.array_equal(np.hstack(shares), order_of().epoch(0))
    assert [len(np.unique(share // ROWS)) for share in shares] == [GROUPS // 4] * 4


def test_a_batch_mixes_many_groups_and_each_epoch_is_another():
    first, second = order_of().epoch(0), order_of().epoch(1)
    assert min(len(np.unique(batch // ROWS)) for batch in first) >= 12
    assert len(np.intersect1d(first[:5], second[:5])) < 40


@pytest.mark.parametrize(("ranks", "buffer"), [(1, None), (2, None), (1, 0), (1, 500)])
def test_a_group_is_unpacked_about_once_an_epoch_by_threads(monkeypatch, ranks, buffer):
    reads, seen = Counter(), []

    def read(number):
        reads[number] += 1
        return (b"%d" % row for row in range(number * ROWS, (number + 1) * ROWS))

    groups = [Group("file", 0, ROWS, 2**24, partial(read, number)) for number in range(GROUPS)]
    images = GroupedImages(groups, np.arange(GROUPS * ROWS) % 7)
    monkeypatch.setattr(photos, "_prepare", lambda encoded, *_: seen.append(encoded))
    dataset = Dataset(format="", path="", input_shape=(1, 1, 3), classes=7, parts=())
    order = order_of(0, ranks, groups=None, shuffle_buffer=buffer)
    loader = photos.training_loader(images, dataset, order, 2)
    with ThreadPoolExecutor(2) as pool:
        for first in range(0, order.steps, 2):
            list(pool.map(loader.load, [first, first + 1], [None, None]))
    assert len({each.content for each in seen}) == len(seen) == GROUPS * ROWS // ranks
    assert all(int(each.content) % 7 == each.label for each in seen)
    # Those that an epoch starts with also end it, and the next epoch's first are read ahead.
    assert reads.total() < 1.3 * GROUPS / ranks


@given(st.lists(st.binary(min_size=1, max_size=9), min_size=1, max_size=60), st.integers(1, 9))
def test_a_spool_gives_a_sample_whole_or_not_at_all(contents, capacity):
    spool = Spool(len(contents), capacity)
    for newest, content in enumerate(contents):
        assert spool.get(newest) is None
        spool.add(newest, [content])
        assert spool.get(newest) == content
        assert all(spool.get(n) in (None, contents[n]) for n in range(newest))
        assert spool.holds(np.arange(newest + 1)).sum() <= 2 * capacity
