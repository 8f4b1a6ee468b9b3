"""Faults in PyTorch. Each imports it itself, since the tests' process should not load it."""

import contextlib
import time

from support.faults import instead_of
from trainmark.worker.job import Job


def allocate_too_much():
    import torch

    @instead_of(Job.train)
    def _(*arguments):
        torch.empty(2**45)


def ignore_autocast():
    import torch

    assert torch.autocast
    torch.autocast = lambda *_: contextlib.nullcontext()


def narrow_convolutions():
    from torch.nn import functional

    conv2d = functional.conv2d
    functional.conv2d = lambda images, *rest: conv2d(images.half().float(), *rest)


def freeze_a_tensor(only_in_float32=False):
    from trainmark.backends.torch.network import Network

    @instead_of(Network.load)
    def _(load, network, weights):
        load(network, weights)
        tensor = list(network.parameters())[1]
        tensor.requires_grad_(only_in_float32 and tensor.itemsize == 8)


def compile_the_whole_step():
    from trainmark.backends.torch import compiling

    @instead_of(compiling.takes_whole_step)
    def _(takes_whole_step, setup):
        return setup.compiled


def slow_steps(seconds):
    from trainmark.backends.torch.trainer import TorchTrainer

    @instead_of(TorchTrainer.step)
    def _(step, trainer, batch):
        time.sleep(seconds)
        return step(trainer, batch)
