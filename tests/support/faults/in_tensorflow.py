"""Faults in TensorFlow. Each imports it itself, since the tests' process should not load it."""

import copy
from dataclasses import replace
from unittest import mock

from support.faults import instead_of
from trainmark.worker.job import Job


def allocate_too_much():
    import tensorflow as tf

    @instead_of(Job.train)
    def _(*arguments):
        tf.ones(2**45)


def always_pad_the_same():
    from trainmark.backends.tensorflow import network

    @instead_of(network._pads_evenly)
    def _(*arguments):
        return True


def use_keras_adam():
    from trainmark.backends.tensorflow.optimizers import Adam, FusedAdam

    del FusedAdam.update_step, Adam.update_step


def wait_and_join_as_on_a_gpu():
    import tensorflow as tf

    from trainmark.backends.tensorflow.all_reduce import AllReduce
    from trainmark.backends.tensorflow.feeder import TensorFlowFeeder

    @instead_of(TensorFlowFeeder.wait)
    def _(wait, feeder, batch):
        other = copy.copy(feeder)
        other.setup = replace(feeder.setup, device="gpu")
        wait(other, batch)

    @instead_of(AllReduce.__init__)
    def _(join, *arguments):
        nccl = tf.distribute.experimental.CommunicationImplementation.NCCL
        only_nccl = mock.Mock(NCCL=nccl, RING=nccl)
        with mock.patch.object(
            tf.distribute.experimental, "CommunicationImplementation", only_nccl
        ):
            join(*arguments)
