"""Trainers and batches, in the tests' own process."""

import torch

from trainmark.backends.setup import Setup, Tree
from trainmark.backends.torch import runtime
from trainmark.data.feeds import Batch, Resident
from trainmark.layers import LSTM, Dense, Embedding, Sequential
from trainmark.models.optimizers import SGD
from trainmark.models.weights import initial_weights
from trainmark.schema.rank_context import RankContext
from trainmark.worker.timing import Stopwatch

BF16 = Setup(
    batch_size=2,
    optimizer=SGD(0.1),
    device="cpu",
    context=RankContext(),
    threads=1,
    precision="bf16",
    loss_scale=None,
    compiled=False,
    mode="loop",
    tuning=True,
    channels_last=True,
    seed=0,
)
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
