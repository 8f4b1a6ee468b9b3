"""Paddle's peak memory, and running out."""

from unittest import mock

import numpy as np
import pytest

from trainmark.worker.failures import as_failure

from .child import in_paddle
from .trainers import configure, runtime

# Kept from the garbage collector, since Paddle would wait for ever for their processes to end.
FAILED_LOADERS = []


@in_paddle
def test_the_allocators_peak_is_reset(paddle):
    core = paddle.base.core
    with (
        mock.patch.object(core, "is_compiled_with_cuda", return_value=True),
        mock.patch.object(core, "get_cuda_current_device_id", return_value=0, create=True),
        mock.patch.object(core, "device_memory_stat_peak_value", core.host_memory_stat_peak_value),
        mock.patch.object(
            core, "device_memory_stat_reset_peak_value", core.host_memory_stat_reset_peak_value
        ),
    ):
        paddle.ones([2**22])
        with_workspace = runtime().peak_gpu_bytes()
        runtime().reset_peak_gpu_bytes()
        assert with_workspace - runtime().peak_gpu_bytes() >= 4 * 2**22


def status_of(action):
    with pytest.raises(Exception) as raised:
        action()
    return as_failure(raised.value, runtime(), False).status


@in_paddle
def test_out_of_memory_is_told_from_errors_that_mention_memory(paddle):
    def status(text):
        return as_failure(OSError(text), runtime(), False).status

    for text in (
        "(External) CUDA error(2), out of memory. \n  [Hint: Please search for the error code(2)",
        "(External) CUBLAS error(3). \n  [Hint: Please search for the error code(3) on website",
        "(External) CUDNN error(2), CUDNN_STATUS_ALLOC_FAILED. ",
        "(External) CUDNN error(4004), CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED. ",
        "(External)  Hip error(2), out of memory.",
        "ResourceExhaustedError: \n\nOut of memory error on GPU 0. Cannot allocate 9.0GB memory",
    ):
        assert status(text) == "oom", text
    for text in (
        "(External) CUDA error(700), an illegal memory access was encountered. ",
        "(External) CUDA error(209), no kernel image is available for execution on the device. ",
        "(External) CUDNN error(3), CUDNN_STATUS_BAD_PARAM. ",
        "(External) CUBLAS error(13). \n  [Hint: 'CUBLAS_STATUS_EXECUTION_FAILED'.",
        "(ResourceExhausted) Too many threads were asked for",
        "(Unavailable) The DistTensor Cannot allocate memory directly",
        "(PreconditionNotMet) Tensor holds no memory. Call Tensor::mutable_data firstly.",
    ):
        assert status(text) == "failed", text


@in_paddle
def test_out_of_memory_is_seen_through_to_static_and_a_users_loader(paddle):
    def greedy(values):
        return values + paddle.ones([2**45])

    def loading(sample):
        class Samples(paddle.io.Dataset):
            def __len__(self):
                return 1

            def __getitem__(self, index):
                return sample()

        FAILED_LOADERS.append(iter(paddle.io.DataLoader(Samples(), num_workers=1)))
        return FAILED_LOADERS[-1].__next__

    configure()
    static = paddle.jit.to_static(greedy, full_graph=True)
    assert status_of(lambda: static(paddle.ones([1]))) == "oom"
    assert status_of(loading(lambda: np.ones(2**45))) == "oom"
    assert status_of(loading(lambda: int("memory"))) == "failed"
