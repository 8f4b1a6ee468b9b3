"""TensorFlow's waits and collectives, over several devices."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import trainmark
from support.commands import BRIEFLY
from support.faults import faulty_python, in_tensorflow
from trainmark.schema.rank_context import RankContext

from .trainers import PAIR, configured


def devices_waited_on(context):
    import tensorflow as tf

    waited, real = [], tf.raw_ops.SyncDevice

    def noting():
        waited.append(tf.identity(np.zeros(1)).device[-5:])
        real()

    with mock.patch.object(tf.raw_ops, "SyncDevice", noting):
        configured(context=context)[1].wait(None)
    return waited


def test_a_wait_covers_each_device_that_the_process_trains_on(inside):
    assert inside(devices_waited_on, PAIR) == ["CPU:0", "CPU:1"]
    assert inside(devices_waited_on, RankContext()) == ["CPU:0"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "transport"),
    [
        ({"hosts": "localhost,localhost", "mode": "loop,fit"}, "grpc ring"),
        ({"strategy": "ps-async", "devices": 2}, "grpc"),
    ],
    ids=str,
)
def test_several_processes_wait_as_on_a_gpu_and_name_the_transport_that_they_got(
    options, transport
):
    python = {"tensorflow": faulty_python(in_tensorflow.wait_and_join_as_on_a_gpu)}
    results = trainmark.run("lenet", framework="tensorflow", python=python, **options, **BRIEFLY)
    assert {result.status for result in results} == {"ok"}, [each.reason for each in results]
    assert {result.records[0].settings["collective_transport"] for result in results} == {transport}


def implementation_asked_for(device):
    import tensorflow as tf

    from trainmark.backends.tensorflow.all_reduce import AllReduce

    with mock.patch.object(tf.distribute, "MultiWorkerMirroredStrategy") as strategy:
        AllReduce(RankContext(trainers=("127.0.0.1:1", "127.0.0.1:2")), device)
    resolver, options = strategy.call_args.args
    return resolver.num_accelerators()["GPU"], options.implementation.name


def test_workers_with_gpus_ask_for_nccl(inside):
    assert inside(implementation_asked_for, "gpu") == (1, "NCCL")
    assert inside(implementation_asked_for, "cpu") == (0, "RING")


def transport_of(device, hint, has_nccl):
    import tensorflow as tf

    from trainmark.backends.tensorflow import all_reduce

    registered = SimpleNamespace(kernel=[object()] * has_nccl)
    with tf.Graph().as_default(), tf.device(device):
        tf.raw_ops.CollectiveReduceV2(
            input=1.0,
            group_size=2,
            group_key=1,
            instance_key=1,
            ordering_token=[],
            merge_op="Add",
            final_op="Id",
            communication_hint=hint,
        )
        with mock.patch.object(all_reduce.kernels, "get_registered_kernels_for_op") as look_up:
            look_up.return_value = registered
            return all_reduce.traced_transport(RankContext(trainers=("a:1", "b:1")))


@pytest.mark.parametrize(
    ("device", "hint", "has_nccl", "transport"),
    [
        ("GPU:0", "nccl", True, "nccl"),
        ("GPU:0", "nccl", False, "grpc ring"),
        ("GPU:0", "auto", True, "grpc ring"),
        ("CPU:0", "nccl", True, "grpc ring"),
    ],
)
def test_nccl_is_recorded_only_where_the_runtime_takes_it(
    inside, device, hint, has_nccl, transport
):
    assert inside(transport_of, device, hint, has_nccl) == transport
