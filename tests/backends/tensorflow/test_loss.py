"""The logits of a large vocabulary, padded and taken in chunks."""

from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from trainmark.data.feeds import Batch
from trainmark.schema.case import PADDING

from .trainers import SETUP, TREES, built, traced


def language_step(chunk_logits=None, **changes):
    network, batch, _ = TREES["tied head alone"]
    trainer = built(network, batch, **{"precision": "bf16", **changes})
    batch = Batch(batch.inputs, np.where(np.eye(2, 6), PADDING, batch.labels))
    if chunk_logits:
        sizes = dict.fromkeys(["_CHUNK_LOGITS", "_MANY_LOGITS"], chunk_logits)
        with mock.patch.multiple("trainmark.backends.tensorflow.loss", **sizes):
            graph = traced(trainer, batch)
    else:
        graph = traced(trainer, batch)

    def shapes(name):
        found = (each for each in graph.get_operations() if each.type == name)
        return [tuple(each.outputs[-1].shape) for each in found]

    return SimpleNamespace(
        loss=float(trainer.step(trainer.feeder.place(batch))),
        table=next(iter(trainer.weights().values())),
        logits=shapes("Einsum")[0],
        widened=shapes("SparseSoftmaxCrossEntropyWithLogits"),
    )


def test_padding_the_vocabulary_changes_no_result(inside):
    padded, plain = inside(language_step), inside(language_step, tuning=False)
    assert (padded.logits, plain.logits) == ((2, 6, 64), (2, 6, 40))
    assert padded.loss == pytest.approx(plain.loss, rel=1e-6)
    np.testing.assert_allclose(padded.table, plain.table, atol=1e-6)


@pytest.mark.parametrize("precision", ["bf16", pytest.param("fp16", marks=pytest.mark.slow)])
def test_many_logits_are_widened_a_chunk_at_a_time_to_the_same_result(inside, precision):
    chunked = inside(language_step, 100, precision=precision)
    whole = inside(language_step, precision=precision)
    assert whole.widened == [(12, 40)]
    assert max(chunked.widened) == (3, 40)
    assert chunked.loss == pytest.approx(whole.loss, rel=1e-6)
    np.testing.assert_array_equal(chunked.table, whole.table)


def chunks_of_gpt2(batch_size, **changes):
    from trainmark.backends.tensorflow.loss import chunk_count

    return chunk_count(replace(SETUP, **changes), batch_size * 1024 * 50_257)


def test_no_loss_kernel_gets_more_logits_than_32_bits_can_count(inside):
    assert inside(chunks_of_gpt2, 41) == 1
    assert inside(chunks_of_gpt2, 42) > 1
