"""Trainers, networks and batches, for the tests that run in Paddle's process."""

import contextlib
from dataclasses import replace
from unittest import mock

import numpy as np

from support.setups import PLAIN
from trainmark import layers
from trainmark.backends.catalog import load_runtime
from trainmark.backends.setup import Tree
from trainmark.data.feeds import Batch, Resident
from trainmark.models.weights import initial_weights

ON_A_CPU = replace(PLAIN, channels_last=False)


def runtime():
    return load_runtime("paddle", tuning=False)


def configure(**changes):
    """A GPU's settings are applied as on a card, while the tensors stay on the CPU."""
    with mock.patch("paddle.set_device"):
        feeder = runtime().configure(replace(ON_A_CPU, **changes), contextlib.nullcontext())
    feeder.wait = lambda batch: None
    return feeder


def built(network, batch, **changes):
    trainer = runtime().build(Tree(network, batch.inputs.shape[1:]), configure(**changes))
    trainer.reset(initial_weights(network, 0))
    trainer.feed(Resident([batch]))
    return trainer


def trained(network, batch, steps=1, **changes):
    trainer = built(network, batch, **changes)
    trainer.train(steps)
    return trainer


def words(*shape):
    rows = np.random.default_rng(0).integers(1, 9, shape)
    return Batch(rows, rows if len(shape) == 2 else rows[:, 1])


def attender(width=8):
    """Its attention is given float32, whatever the precision."""
    return layers.Sequential(
        layers.Embedding(9, 3 * width),
        layers.Attention(heads=1, causal=True),
        layers.Dense(width, 9),
    )


def traced_in_bf16(paddle, network, batch):
    """Paddle's real `auto_cast`, which narrows a graph on any device. The graph is not run."""
    place = mock.Mock(**{"is_xpu_place.return_value": False, "is_custom_place.return_value": False})

    class OnACard:
        _expected_place = place

        def __getattr__(self, name):
            return getattr(tracer, name)

        def __setattr__(self, name, value):
            setattr(tracer, name, value)

    tracer = paddle.base.framework._dygraph_tracer()
    program = paddle.jit.dy2static.pir_partial_program.PartialProgramLayer
    trainer = built(network, batch, precision="bf16", compiled=True)
    module = paddle.amp.amp_guard.__wrapped__.__globals__
    card = {"_dygraph_tracer": OnACard, "_is_gpu_bfloat16_supported": lambda: True}
    with (
        mock.patch.dict(module, card),
        mock.patch.object(program, "__call__", lambda *_: paddle.create_parameter([1], "float32")),
    ):
        trainer.train(1)
    return trainer.observe()
