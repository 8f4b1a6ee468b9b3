"""Trainers and batches, in the tests' own process."""

from dataclasses import replace

import torch

from support.setups import PLAIN
from trainmark.backends.setup import Tree
from trainmark.backends.torch import runtime
from trainmark.data.feeds import Batch, Resident
from trainmark.layers import LSTM, Dense, Embedding, Sequential
from trainmark.models.weights import initial_weights
from trainmark.worker.timing import Stopwatch

BF16 = replace(PLAIN, precision="bf16")
WORDS = Batch(torch.arange(12).view(2, 6), torch.arange(1, 13).view(2, 6))
RECURRENT = Sequential(Embedding(40, 16), LSTM(16, 16), Dense(16, 40))


def feeder_of(setup):
    """Without `configure`, whose settings would outlast the test."""
    return runtime.TorchFeeder(setup, Stopwatch(), torch.device("cpu"))


def stepped(network, setup=BF16, batch=WORDS):
    trainer = runtime.TorchRuntime().build(Tree(network, batch.inputs.shape[1:]), feeder_of(setup))
    trainer.reset(initial_weights(network, 0))
    trainer.feed(Resident([batch]))
    trainer.train(1)
    return trainer
