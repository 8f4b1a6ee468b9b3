"""The float64 reference."""

import numpy as np

from trainmark.data.dataset import synthetic_dataset
from trainmark.data.feeds import Batch
from trainmark.data.synthetic import synthetic_batches
from trainmark.models.catalog import MODELS
from trainmark.models.optimizers import OPTIMIZERS
from trainmark.models.reference.training import ReferenceTrainer
from trainmark.models.weights import initial_weights


def test_the_references_two_replicas_are_one_device_with_the_whole_batch():
    network = MODELS["lenet"].build((28, 28, 1), 10)
    dataset = synthetic_dataset((28, 28, 1), 10, 100)
    halves = [next(synthetic_batches(dataset, 4, 0, [1], replica)) for replica in range(2)]
    whole = Batch(*map(np.concatenate, zip(*halves, strict=True)))
    ends = []
    for batches in (halves, [whole]):
        trainer = ReferenceTrainer(network, OPTIMIZERS["adam"], initial_weights(network, 0), 1)
        for _ in range(3):
            trainer.step(batches, 0)
        ends.append(trainer.weights)
    for name, values in ends[0].items():
        np.testing.assert_allclose(values, ends[1][name], rtol=1e-9, atol=1e-11)
