"""How Keras's `fit` is fed."""

import itertools
from types import SimpleNamespace

import pytest

from trainmark import layers
from trainmark.data.feeds import Batch, Resident, Stream
from trainmark.schema.rank_context import RankContext

from .trainers import PAIR, ROWS, built, configured


def fitted(context):
    """Three steps on batches of two shapes: what each took, and the bytes in the dataset."""
    import tensorflow as tf

    trainer = built(layers.Dense(4, 2), ROWS, context=context, mode="fit")
    feed = Resident([ROWS, Batch(ROWS.inputs[:1], ROWS.labels[:1])])
    feeds, taken, note = [feed] * context.replicas, [], trainer._note_step
    trainer._note_step = lambda batch, loss: (taken.append(batch), note(batch, loss))
    trainer.feed(*feeds)
    trainer.train(3)
    trainer.close()
    first, _, third = map(tf.nest.flatten, taken)
    element = next(iter(trainer.feeder.for_fit(feeds)[0]))
    leaves = tf.nest.flatten(element, expand_composites=True)
    return SimpleNamespace(
        samples=trainer.samples,
        is_reused=all(one is other for one, other in zip(first, third, strict=True)),
        devices=[leaf.device[-5:] for leaf in first],
        dataset_bytes=sum(leaf.numpy().nbytes for leaf in leaves),
        transport=trainer.observe().collective_transport,
    )


@pytest.mark.parametrize(("context", "transport"), [(RankContext(), None), (PAIR, "local ring")])
def test_fit_trains_on_the_placed_batches_without_copying_them(inside, context, transport):
    found = inside(fitted, context)
    assert found.is_reused
    assert found.dataset_bytes == 8 * context.replicas
    assert found.samples == (2 + 1 + 2) * context.replicas
    assert found.devices == [f"CPU:{index}" for index in context.device_ids for _ in ROWS]
    assert found.transport == transport


def checks_for_the_end_of_a_stream():
    _, feeder = configured(context=PAIR, mode="fit")
    dataset, _ = feeder.for_fit([Stream(lambda: itertools.repeat(ROWS))] * 2)
    return dataset._enable_get_next_as_optional


def test_replicas_under_fit_do_not_meet_at_each_step_to_look_for_the_end(inside):
    assert not inside(checks_for_the_end_of_a_stream)
