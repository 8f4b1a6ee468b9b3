"""A step's samples are its batches', however far the loader runs ahead of the steps."""

import itertools

import numpy as np
import pytest

from trainmark.backends.tally.events import Call, Fetch, Stream
from trainmark.backends.tally.samples import SampleTally
from trainmark.data.batch_layout import layout_of

BATCH = 4


def steps_of_an_epoch(size, accumulated, views, ahead):
    """As in Transformers' `Trainer`, an epoch's last update takes whatever batches are left."""
    sizes = [min(BATCH, size - start) for start in range(0, size, BATCH)]
    layouts = [layout_of({0: np.zeros((views * each, 7))}) for each in sizes]
    stream, fetched = Stream(BATCH), 0
    for start in range(0, len(sizes), accumulated):
        used = range(start, min(start + accumulated, len(sizes)))
        coming = range(fetched, fetched := min(used.stop + ahead, len(sizes)))
        calls = [Call(1, 0, 0, layouts[n], source=n, backward=n + 1) for n in used]
        fetches = [Fetch(stream, 0, 0, layouts[n], sizes[n]) for n in coming]
        yield calls, fetches, sum(sizes[n] for n in used)


@pytest.mark.parametrize("views", [1, 2, 3])
@pytest.mark.parametrize("ahead", [0, 1, 2])
def test_every_step_has_its_own_samples_however_the_epoch_ends(views, ahead):
    for size, accumulated in itertools.product(range(5, 45), (1, 2, 3, 4)):
        tally = SampleTally()
        steps = [s for _ in range(4) for s in steps_of_an_epoch(size, accumulated, views, ahead)]
        counted = [tally.count(calls, fetches)[0] for calls, fetches, _ in steps]
        assert counted == [samples for *_, samples in steps], (size, accumulated)
