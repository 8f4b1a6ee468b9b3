"""Faults in Paddle. Each imports it itself, since the tests' process should not load it."""

from dataclasses import replace
from unittest import mock

from support.faults import instead_of
from support.faults.workers import freeze
from trainmark.worker.job import Job


def allocate_too_much():
    import paddle

    @instead_of(Job.train)
    def _(*arguments):
        paddle.ones([2**45])


def fall_back_to_the_cpu():
    from trainmark.backends.paddle.runtime import PaddleRuntime

    @instead_of(PaddleRuntime.gpus)
    def _(*arguments):
        return ("a card",)

    @instead_of(PaddleRuntime.configure)
    def _(configure, runtime, setup, waiting):
        return configure(runtime, replace(setup, device="cpu"), waiting)


def scale_float32_losses(scale):
    """With fp16's scaler, which switches itself off unless it takes the device for a GPU."""
    from paddle.amp import grad_scaler

    from trainmark.backends.paddle.trainer import PaddleTrainer

    @instead_of(PaddleTrainer.__init__)
    def _(start, trainer, parameters, feeder, *others):
        in_fp16 = replace(feeder.setup, precision="fp16", loss_scale=scale)
        with (
            mock.patch.object(feeder, "setup", in_fp16),
            mock.patch.object(grad_scaler, "_dygraph_tracer"),
        ):
            start(trainer, parameters, feeder, *others)
        trainer.setup = feeder.setup


def normalise_with(constant, value):
    """In place of the model's own `momentum` or `epsilon`."""
    import paddle

    norm = paddle.nn.BatchNorm2D
    paddle.nn.BatchNorm2D = lambda channels, momentum, epsilon, **_: norm(
        channels, **{"momentum": momentum, "epsilon": epsilon, constant: value}
    )


def skip_float32_updates():
    import paddle

    step = paddle.optimizer.Adam.step
    paddle.optimizer.Adam.step = lambda self: paddle.get_default_dtype() == "float32" or step(self)


def never_all_reduce():
    from trainmark.backends.paddle.all_reduce import AllReduce

    @instead_of(AllReduce.wrap_loss)
    def _(wrap_loss, strategy, model, loss, may_skip_weights):
        return loss


def freeze_before_joining(rank):
    from trainmark.backends.paddle.runtime import PaddleRuntime

    @instead_of(PaddleRuntime.join)
    def _(join, runtime, context, *arguments):
        if context.rank == rank:
            freeze()
        join(runtime, context, *arguments)
