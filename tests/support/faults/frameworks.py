"""Faults in real frameworks. Each imports its own, which the tests' process should not load."""

import contextlib
from dataclasses import replace
from unittest import mock

from support.faults import instead_of
from trainmark.worker.job import Job


def allocate_too_much(framework):
    @instead_of(Job.train)
    def _(*arguments):
        match framework:
            case "torch":
                import torch

                torch.empty(2**45)
            case "tensorflow":
                import tensorflow as tf

                tf.ones(2**45)
            case "jax":
                import jax

                jax.numpy.ones((2**22, 2**23)).block_until_ready()
            case "paddle":
                import paddle

                paddle.ones([2**45])


def torch_ignores_autocast():
    import torch

    assert torch.autocast
    torch.autocast = lambda *_: contextlib.nullcontext()


def torch_narrows_convolutions():
    from torch.nn import functional

    conv2d = functional.conv2d
    functional.conv2d = lambda images, *rest: conv2d(images.half().float(), *rest)


def paddle_falls_back_to_the_cpu():
    from trainmark.backends.paddle.runtime import PaddleRuntime

    @instead_of(PaddleRuntime.gpus)
    def _(*arguments):
        return ("a card",)

    @instead_of(PaddleRuntime.configure)
    def _(configure, runtime, setup, waiting):
        return configure(runtime, replace(setup, device="cpu"), waiting)


def paddle_scales_float32_losses(scale):
    """With fp16's scaler, which switches itself off unless it takes the device for a GPU."""
    from paddle.amp import grad_scaler

    from trainmark.backends.paddle.trainer import PaddleTrainer

    @instead_of(PaddleTrainer._start_optimizer)
    def _(start, trainer, *arguments):
        in_fp16 = replace(trainer.setup, precision="fp16", loss_scale=scale)
        with (
            mock.patch.object(trainer, "setup", in_fp16),
            mock.patch.object(grad_scaler, "_dygraph_tracer"),
        ):
            start(trainer, *arguments)
