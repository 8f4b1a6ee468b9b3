"""What a native model states of its batches, and what its loader hides from the timing."""

import itertools
import queue
import random
import threading
import time
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest

from support.records import record, window
from trainmark.backends.loaders import Queues
from trainmark.data.sample_count import SampleCounter
from trainmark.errors import InputError
from trainmark.measuring.ranks import with_flops
from trainmark.models.own import Native
from trainmark.worker.batch_shapes import batch_shapes
from trainmark.worker.loader_pace import Trial
from trainmark.worker.native_batch import check_batch_size, own_batch_size
from trainmark.worker.own_loader import OwnLoader, Timed, queue_warnings
from trainmark.worker.protocol import Finished
from trainmark.worker.tally import Tally, total


def taken(batches, **stated):
    tally = Tally(Native(model=None, loader=batches, **stated), SampleCounter())
    list(itertools.islice(tally.batches(), len(batches) + 2))
    return tally, tally.take(len(batches))


def test_only_the_batches_that_were_trained_on_count_although_more_were_read():
    tally, steps = taken([np.ones((n, 5)) for n in (1, 2, 3)], tokens=np.sum, flops=lambda b: 1.5e3)
    assert [total([steps], key) for key in ("samples", "tokens", "flops")] == [6, 30, 4500]
    assert tally.warnings(steps) == ()


def test_one_number_for_batches_that_differ_is_doubted():
    tally, steps = taken([np.ones((n, 5)) for n in (8, 3)], samples=8)
    assert "'samples' is one number" in tally.warnings(steps)[0]


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"samples": 0}, "'samples' must be a whole number of at least 1, .* but is 0"),
        ({"samples": 2.5}, "but is 2.5"),
        ({"samples": "8"}, "but is '8'"),
        ({"tokens": True}, "but is True"),
        ({"flops": float("inf")}, "'flops' must be a number"),
        ({"tokens": lambda batch: None}, "function 'tokens' must return .* gave None"),
        ({"samples": lambda batch: batch}, r"gave an array of shape \(4,\)"),
    ],
)
def test_an_amount_that_is_no_count_is_refused(stated, message):
    with pytest.raises(InputError, match=message):
        taken([np.ones(4)], **stated)


def test_a_list_of_images_has_one_shape_however_many_it_holds():
    batches = [([np.ones((3, 8 + i, 9)) for i in range(n)], np.ones(n)) for n in (2, 4, 5)]
    assert batch_shapes(taken(batches)[1]) == ((None, 3, None, 9), (None,))


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([8] * 300 + [3], 8), ([8, 8, 3], 8), (range(2, 42), 41), ([*range(2, 42)] * 20, 64)],
)
def test_the_batch_size_does_not_depend_on_a_loaders_order(sizes, expected):
    for seed in range(20):
        batches = [np.ones(size) for size in random.Random(seed).sample(sizes, len(sizes))]
        for loader in (batches, iter(batches)):
            assert own_batch_size(Native(model=None, loader=loader)) == (expected, False)


def test_a_batch_size_is_evidence_only_if_the_batch_follows_it():
    def make(size):
        return Native(model=None, batch=np.ones((35, size)))

    check_batch_size("net", make(4), 4, make)
    with pytest.raises(InputError, match="first array has 35 rows"):
        check_batch_size("net", make(4), 4, lambda size: make(4))


def test_micro_batches_and_flattened_sequences_have_heeded_the_batch_size():
    flat = {"ids": np.ones((1, 40)), "position_ids": np.ones((1, 40))}
    for batch in (flat, [(np.ones((2, 5)), np.ones(2))] * 3):
        native = Native(model=None, batch=batch)
        assert check_batch_size("net", native, 6, lambda size, native=native: native) is False


class Epochs:
    """100 batches of 10, on a clock of its own. A step takes 0.01 s."""

    def __init__(self, starts):
        self.now, self._starts = 0.0, iter(starts)

    def __len__(self):
        return 100

    def __iter__(self):
        self.now += next(self._starts)
        return iter(range(100))

    def warnings(self, warmup, steps, source=None):
        loader = OwnLoader(source or self, lambda: self.now)
        list(itertools.islice(loader, warmup))
        before = self.now
        list(itertools.islice(loader, steps))
        waited = self.now - before
        timed = Timed(range(warmup, warmup + steps), 10 * steps, waited + 0.01 * steps)
        return loader.start_warnings(timed, may_restart=True)


@pytest.mark.parametrize(
    ("warmup", "steps", "words"),
    [(5, 50, "no timed step"), (150, 20, "no timed step"), (95, 10, "1 of 10 timed steps")],
)
def test_epoch_starts_that_the_timing_misses_or_overweighs_are_put_right(warmup, steps, words):
    (warning,) = Epochs(itertools.repeat(2.0)).warnings(warmup, steps)
    # 1,000 samples in 1 s of steps and 2 s of starting.
    assert all(each in warning for each in ("2.0 s", words, "about 330 samples/s"))


def test_starts_that_are_cheap_or_happen_once_or_are_timed_in_proportion_raise_no_alarm():
    assert Epochs(itertools.repeat(0.02)).warnings(5, 50) == ()
    assert Epochs([2.0, 0.01]).warnings(5, 50) == ()
    assert Epochs(itertools.repeat(2.0)).warnings(5, 300) == ()


def test_an_endless_loader_may_hide_its_starts():
    def warnings(steps):
        epochs = Epochs(itertools.repeat(2.0))
        return epochs.warnings(5, steps, itertools.chain.from_iterable(itertools.repeat(epochs)))

    assert "took 2.0 s to start" in warnings(50)[0]
    assert warnings(300) == ()


def test_a_hand_made_queue_is_found_and_its_running_down_is_noticed():
    class Ahead:
        def __init__(self, limit):
            self.ready = queue.Queue(limit)

    bounded, unbounded = Ahead(12), Ahead(0)
    for batch in range(40):
        unbounded.ready.put(batch)
    assert Queues(iter(lambda: bounded.ready.get(), None)).capacity == 12
    assert Queues(unbounded).held() == 40
    assert (len(queue_warnings(40, 32, 10)), len(queue_warnings(40, 39, 10))) == (1, 0)


def paced(waits, stall=0.0, waited=0.0):
    """After 10 steps of 0.01 s and 4 samples."""
    return Timed(range(10), 40, 0.1, waited).pace_warnings(Trial(1.0, tuple(waits), stall))


@pytest.mark.parametrize(
    ("waits", "stall", "words"),
    [
        ([0.0] * 120 + [0.025] * 40, 0.0, "about 160 samples/s"),
        ([0.0] * 30 + [0.4, *[0.0] * 15] * 2, 0.2, "about 160 samples/s"),
        ([0.02] + [0.0] * 30 + [0.4, *[0.0] * 15] * 2, 0.2, "about 160 samples/s"),
        ([0.0] * 120 + [0.02] * 50, 0.0, "about 200 samples/s"),
        ([0.0] * 20, 1.0, "no more for at least 1.0 s"),
    ],
)
def test_a_loader_that_cannot_keep_up_the_timed_pace_is_reported(waits, stall, words):
    assert words in paced(waits, stall)[0]


def test_a_loader_that_keeps_up_or_was_timed_as_it_is_raises_no_alarm():
    assert paced([0.009] * 110) == ()
    # Bursts that outlast the gaps between them.
    assert paced([0.4, *[0.0] * 49] * 2, 0.2) == ()
    assert paced([0.0] * 500, 1.0) == ()
    # A busy machine.
    assert paced([0.001] * 400 + [0.1, 0.1] + [0.001] * 400) == ()
    assert paced([0.013] * 77, waited=0.09) == ()


def tried(source, step_seconds=1e-3):
    loader = OwnLoader(source)
    next(loader)
    return loader, loader.pace_warnings(Timed(range(10), 40, 10 * step_seconds))


def test_a_backlog_that_no_search_could_find_is_used_up():
    def batches():
        yield from range(200)
        while True:
            yield time.sleep(0.05)

    assert "flatter this rate" in tried(batches())[1][0]


def test_a_trial_survives_a_loader_that_ends_or_fails_or_blocks_and_leaves_it_some_batches():
    released = threading.Event()

    def batches(end):
        yield from range(20)
        end()

    for end, is_warned in ((int, False), (lambda: 1 / 0, False), (released.wait, True)):
        loader, warnings = tried(batches(end), step_seconds=0.01)
        assert (bool(warnings), list(itertools.islice(loader, 5))) == (is_warned, [1, 2, 3, 4, 5])
    released.set()


def test_the_results_that_a_pool_holds_are_found():
    with ThreadPool(1) as pool:
        results = pool.imap(abs, range(30))
        pool.close()
        pool.join()
        assert Queues(each for each in results).held() == 30


def test_flops_are_added_over_ranks_or_else_left_out_with_the_reason():
    timed = record(windows=(window(1.0), window(1.0)))
    counted = with_flops(timed, [Finished(None, flops=(1, 2)), Finished(None, flops=(10, 20))])
    assert [each.flops for each in counted.windows] == [11, 22]
    partly = with_flops(timed, [Finished(None, flops=(1, 2)), Finished(None, flops_reason="why")])
    assert (partly.windows, partly.peak.reason) == (timed.windows, "why")
