"""The flags and kernels that Paddle gets for a card."""

import os
from types import SimpleNamespace
from unittest import mock

import numpy as np

from trainmark.schema.rank_context import RankContext

from .child import in_paddle
from .trainers import configure, runtime


@in_paddle
def test_a_tf32_dense_layer_avoids_the_kernel_that_ignores_tf32(paddle):
    def kernels(precision):
        configure(device="gpu", precision=precision)
        dense, inputs = paddle.nn.Linear(2, 2), paddle.ones([2, 2])
        with (
            mock.patch("paddle.is_compiled_with_cuda", return_value=True),
            mock.patch("paddle._C_ops.linear_v2") as with_cublaslt,
        ):
            dense(inputs)
        return with_cublaslt.call_count

    assert [kernels(each) for each in ("tf32", "bf16", "tf32")] == [0, 1, 0]


@in_paddle
def test_the_workspace_grows_with_the_card_unless_the_user_has_set_it(paddle):
    def flags(gigabytes, **changes):
        card = SimpleNamespace(total_memory=gigabytes * 2**30)
        with (
            mock.patch("trainmark.backends.paddle.flags._exists", return_value=True),
            mock.patch("paddle.device.cuda.get_device_properties", return_value=card),
            mock.patch("paddle.set_flags") as set_flags,
        ):
            configure(device="gpu", **changes)
        return set_flags.call_args.args[0]

    workspace, norm = "FLAGS_conv_workspace_size_limit", "FLAGS_cudnn_batchnorm_spatial_persistent"
    assert [flags(each)[workspace] for each in (8, 20, 141)] == [512, 1024, 4000]
    assert flags(80, precision="fp16", channels_last=True)[norm]
    assert not flags(80)[norm]
    assert not {workspace, norm} & flags(80, tuning=False).keys()
    with mock.patch.dict(os.environ, {workspace: "64"}):
        assert workspace not in flags(80)


@in_paddle
def test_a_users_plain_gpu_is_the_card_of_the_case(paddle):
    configure(device="gpu", context=RankContext(device_ids=(3,)))
    assert paddle.base.framework._cuda_ids() == [3]


@in_paddle
def test_the_peak_is_measured_with_a_transposed_operand(paddle):
    configure()
    square = runtime().squarer(np.array([[1, 2], [3, 4]], np.float32), "float32", 0)
    assert square(1) == 1 * 1 + 2 * 2


@in_paddle
def test_a_rocm_build_is_not_taken_for_cuda(paddle):
    from trainmark.backends.paddle.all_reduce import AllReduce

    with (
        mock.patch("paddle.is_compiled_with_cuda", return_value=True),
        mock.patch("paddle.is_compiled_with_rocm", return_value=True),
        mock.patch("paddle.version.hip", "6.3"),
        mock.patch("paddle.distributed.init_parallel_env"),
        mock.patch("paddle.distributed.get_backend", return_value="NCCL"),
        mock.patch.dict(os.environ),
    ):
        assert runtime().toolkit() == {"rocm": "6.3"}
        assert AllReduce(RankContext(trainers=("a:1", "a:2")), "gpu").transport == "rccl"
        assert os.environ["PADDLE_DISTRI_BACKEND"] == "nccl"
