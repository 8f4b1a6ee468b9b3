"""The logits of a large vocabulary, padded and taken in chunks."""

from dataclasses import replace

import pytest
import torch

from support import small_models
from trainmark.data.feeds import Batch

from .trainers import BF16, WORDS, stepped


def saved_for_backward(work):
    saved = []

    def note(tensor):
        saved.append((tensor.dtype, tuple(tensor.shape)))
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        return work(), saved


def test_a_padded_vocabulary_and_a_chunked_loss_change_no_update(monkeypatch):
    monkeypatch.setattr("trainmark.backends.torch.loss._CHUNK_LOGITS", 5 * 40)
    network = small_models.language()["model"]
    batch = Batch(WORDS.inputs, WORDS.labels.where(WORDS.labels % 5 > 0, -1))
    tuned, saved = saved_for_backward(lambda: stepped(network, BF16, batch))
    plain, before = saved_for_backward(lambda: stepped(network, replace(BF16, tuning=False), batch))
    assert (torch.bfloat16, (16, 64)) in saved
    assert (torch.float32, (12, 40)) in before
    assert not [shape for dtype, shape in saved if dtype == torch.float32 and 40 in shape]
    assert tuned.take_losses() == pytest.approx(plain.take_losses(), rel=1e-5)
    for name, expected in plain.weights().items():
        assert tuned.weights()[name] == pytest.approx(expected, abs=1e-4)
