"""What Paddle's backend does for a GPU, as far as its CPU build can show."""

import contextlib
import functools
import multiprocessing
import os
import site
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import psutil
import pytest

import trainmark
from support import small_models
from support.commands import BRIEFLY, ROOT
from trainmark import layers
from trainmark.backends.catalog import FRAMEWORKS, load_runtime, required_variables
from trainmark.backends.setup import Setup, Tree
from trainmark.data.feeds import Batch, Resident
from trainmark.models.layers import Translator
from trainmark.models.optimizers import SGD
from trainmark.models.own import Native
from trainmark.models.weights import initial_weights
from trainmark.options.declarations import Options
from trainmark.planning.plan import make_plan
from trainmark.schema.rank_context import RankContext
from trainmark.worker.failures import as_failure

ON_A_CPU = Setup(
    batch_size=2,
    optimizer=SGD(0.1),
    device="cpu",
    context=RankContext(),
    threads=1,
    precision="fp32",
    loss_scale=None,
    compiled=False,
    mode="loop",
    tuning=True,
    channels_last=False,
    seed=0,
)
# Kept from the garbage collector, since Paddle would wait for ever for their processes to end.
FAILED_LOADERS = []


@pytest.fixture(scope="module")
def paddle_process():
    # It finds this module by the name that pytest gave it, which starts from the root.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, site.addsitedir, (str(ROOT),)) as process:
        pid = process.submit(os.getpid).result(120)
        yield process
        # Its own shutdown would wait for the failed loaders.
        parent = psutil.Process(pid)
        for each in (parent, *parent.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()


def in_paddle(test):
    """Runs the test in the one process that imports Paddle, which it is given."""

    def forwarded(paddle_process):
        paddle_process.submit(run_here, test.__name__).result(120)

    forwarded.body = test
    return forwarded


def run_here(name):
    import paddle

    # As in a worker, for Paddle's loader.
    multiprocessing.set_start_method("fork", force=True)
    globals()[name].body(paddle)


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


def images():
    return Batch(np.random.default_rng(0).random((2, 12, 12, 3), np.float32), np.arange(2))


def translator():
    core = Translator(
        source=layers.Embedding(9, 4),
        target=layers.Embedding(9, 4),
        forwards=layers.LSTM(4, 4),
        backwards=layers.LSTM(4, 4),
        start=layers.Dense(4, 4),
        key_score=layers.Dense(8, 1),
        query_score=layers.Dense(4, 1),
        cell=layers.LSTM(12, 4),
    )
    return layers.Sequential(core, layers.Dense(4, 9))


def attender(width=8):
    """Its attention is given float32, whatever the precision."""
    return layers.Sequential(
        layers.Embedding(9, 3 * width),
        layers.Attention(heads=1, causal=True),
        layers.Dense(width, 9),
    )


def case_of(**changes):
    options = Options(models=("resnet20",), framework=("paddle",), device="cpu")
    return replace(make_plan(options)[0].case, **changes)


def test_only_tf32_leaves_cudnn_free_to_use_it():
    def override(**changes):
        return required_variables(case_of(**changes)).get("NVIDIA_TF32_OVERRIDE")

    found = [override(device="gpu", precision=each) for each in ("fp32", "bf16", "fp16", "tf32")]
    assert found == ["0", "0", "0", None]
    assert override(device="cpu") is None


def test_images_are_channels_last_only_in_16_bits():
    def layout(**changes):
        return FRAMEWORKS["paddle"].layout_of(case_of(**changes))

    assert {layout(device="gpu", precision=p) for p in ("bf16", "fp16")} == {"channels-last"}
    assert {layout(device="gpu", precision=p) for p in ("fp32", "tf32")} == {"channels-first"}
    assert {layout(), layout(device="gpu", precision="bf16", tuning=False)} == {"channels-first"}


def test_the_advice_names_what_a_gpu_case_was_measured_with():
    def advice(precision, **settings):
        case = case_of(device="gpu", precision=precision)
        return "\n".join(FRAMEWORKS["paddle"].script_lines(case, settings))

    assert '"FLAGS_use_legacy_linear": True' in advice("tf32")
    assert "NVIDIA_TF32_OVERRIDE" not in advice("tf32")
    assert '"NVIDIA_TF32_OVERRIDE"] = "0"' in advice("fp32")
    mixed = advice("fp16", conv_workspace_mb=4000, persistent_batch_norm=True)
    assert '"FLAGS_conv_workspace_size_limit": 4000' in mixed
    assert '"FLAGS_cudnn_batchnorm_spatial_persistent": True' in mixed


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
def test_each_kind_of_layer_is_read_back(paddle):
    tied = layers.TiedEmbedding(layers.Embedding(9, 4), layers.Identity())
    for network, batch, kinds, kernel in (
        (small_models.vision(), images(), {"convolution", "attention", "dense"}, "math"),
        (tied, words(2, 3), {"dense"}, None),
        (translator(), words(2, 2, 3), {"recurrent", "dense"}, None),
    ):
        for precision, dtype in (("fp32", "float32"), ("fp64", "float64")):
            seen = trained(network, batch, precision=precision).observe()
            assert seen.layer_types == {(kind, dtype) for kind in kinds}
            assert (seen.compute_dtype, seen.attention_kernel) == (dtype, kernel)
            assert seen.collective_transport is None


@in_paddle
def test_nothing_watches_the_steps_after_the_first(paddle):
    trainer = trained(attender(), words(2, 3))
    counted = paddle.base.core.get_low_precision_op_list()
    trainer.train(1)
    assert "matmul_v2" in counted
    assert paddle.base.core.get_low_precision_op_list() == counted
    assert not any(layer._forward_post_hooks for layer in trainer._network.sublayers())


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


@in_paddle
def test_in_bf16_the_fused_lstm_is_seen_to_stay_float32(paddle):
    from trainmark.worker.readback import precision_warnings

    seen = traced_in_bf16(paddle, translator(), words(2, 2, 3))
    # The decoder's cell is made of plain products, which are narrowed.
    assert seen.layer_types == {
        ("dense", "bfloat16"),
        ("recurrent", "bfloat16"),
        ("recurrent", "float32"),
    }
    (warning,) = precision_warnings(replace(ON_A_CPU, precision="bf16"), seen)
    assert "recurrent layers in float32" in warning


@in_paddle
def test_a_float32_bias_does_not_hide_a_bf16_product(paddle):
    network = layers.Sequential(layers.Conv(3, 2, 3), layers.Flatten(), layers.Dense(200, 5))
    seen = traced_in_bf16(paddle, network, images())
    assert seen.layer_types == {("convolution", "bfloat16"), ("dense", "bfloat16")}
    assert (seen.compute_dtype, seen.compiler) == ("bfloat16", "to_static")


@contextlib.contextmanager
def card_with(paddle, **kernels):
    """Paddle's own choice of attention, as on a card that it believes to have these kernels."""
    from trainmark.backends.paddle.attention import fastest_kernels

    def can_use_flash(given):
        return "flash_attn" in kernels and given.dtype[0] == paddle.bfloat16

    sdpa = "paddle.nn.functional.sdpa"
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch(f"{sdpa}.can_use_flash_attention", can_use_flash))
        stack.enter_context(mock.patch(f"{sdpa}.can_use_mem_efficient_attention", lambda _: True))
        for name, kernel in kernels.items():
            stack.enter_context(mock.patch(f"paddle._C_ops.{name}", kernel))
        fastest_kernels.cache_clear()
        stack.callback(fastest_kernels.cache_clear)
        yield


def causal_attention(paddle, *parts):
    from paddle.nn.functional.flash_attention import _math_attention

    wide = [part.astype("float32") for part in parts[:3]]
    return _math_attention(*wide, causal=True)[0].astype(parts[0].dtype)


@in_paddle
def test_flash_attention_is_used_where_the_type_and_the_shape_allow(paddle):
    traced = []

    def flash(query, key, value, *_):
        if not paddle.in_dynamic_mode():
            traced.append((query.shape[-1], query.dtype))
            return query, None, None, None
        if query.shape[-1] > 192:
            raise OSError("(External) the backward pass of so wide a head needs an A100")
        return causal_attention(paddle, query, key, value), None, None, None

    with card_with(paddle, flash_attn=flash):
        _, *plain = (traced_in_bf16(paddle, attender(width), words(2, 3)) for width in (8, 12, 200))
    assert traced == [(8, paddle.bfloat16)]
    for seen in plain:
        assert seen.attention_kernel == "math"
        assert seen.layer_types == {("attention", "bfloat16"), ("dense", "bfloat16")}


@in_paddle
def test_a_fused_attention_kernel_is_named_by_paddles_count_of_its_launches(paddle):
    core, kernel = paddle.base.core, mock.Mock(side_effect=lambda query, *_: (query, None, None))
    counts = core.get_low_precision_op_list

    def is_efficient(backend, *_):
        return backend.name == "EFFICIENT_ATTENTION"

    def with_the_cards():
        return counts() | {"memory_efficient_attention": f"0,0,{kernel.call_count},0"}

    with (
        card_with(paddle, memory_efficient_attention=kernel),
        mock.patch("trainmark.backends.paddle.attention._works", is_efficient),
        mock.patch.object(core, "get_low_precision_op_list", with_the_cards),
    ):
        seen = trained(attender(), words(2, 3)).observe()
    assert seen.attention_kernel == "efficient"
    assert ("attention", "float32") in seen.layer_types


@in_paddle
def test_an_attention_kernel_that_fails_on_the_card_is_passed_over(paddle):
    def losses(kernel):
        with card_with(paddle, memory_efficient_attention=kernel):
            trainer = built(attender(), words(2, 3))
            kernel.reset_mock()
            trainer.train(2)
        return trainer.take_losses(), kernel.call_count

    def giving(outputs):
        return mock.Mock(side_effect=lambda *given: (outputs(*given), None, None))

    expected = pytest.approx(trained(attender(), words(2, 3), 2).take_losses())
    assert losses(giving(functools.partial(causal_attention, paddle))) == (expected, 2)
    assert losses(mock.Mock(side_effect=ValueError("no kernel was launched"))) == (expected, 0)
    assert losses(giving(lambda query, *_: query * 0)) == (expected, 0)


@in_paddle
def test_causal_attention_avoids_the_gpus_softmax_where_that_has_no_kernel(paddle):
    def fused_softmax(scores):
        assert scores.dtype != paddle.float64 and scores.shape[-1] % 8 == 0
        return paddle.nn.functional.softmax(scores + paddle.triu(scores * 0 - 1e4, 1))

    for length, precision, calls in ((35, "fp32", 0), (32, "fp64", 0), (32, "fp32", 1)):
        trainer = built(attender(), words(2, length), precision=precision)
        batch = trainer.feeder.place(words(2, length))
        expected = trainer.score(batch).loss
        with (
            mock.patch("paddle.get_device", return_value="gpu:0"),
            mock.patch("paddle.incubate.softmax_mask_fuse_upper_triangle") as softmax,
        ):
            softmax.side_effect = fused_softmax
            assert trainer.score(batch).loss == pytest.approx(expected)
        assert softmax.call_count == calls


def own_model(paddle):
    class Own(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.conv, self.gru = paddle.nn.Conv1D(3, 3, 1), paddle.nn.GRU(4, 4)
            self.head = self.create_parameter([4, 1])

        def forward(self, rows):
            heads = self.gru(self.conv(rows))[0].unsqueeze(2)
            attended = paddle.nn.functional.scaled_dot_product_attention(heads, heads, heads)
            return attended @ self.head

    return Native(model=Own(), batch=paddle.ones([2, 3, 4]), loss=lambda own, x: own(x).mean())


@in_paddle
def test_a_users_model_is_read_back_functions_and_all(paddle):
    for compiled in (False, True):
        feeder = configure(compiled=compiled, channels_last=True)
        native = own_model(paddle)
        trainer = runtime().adopt(native, feeder)
        trainer.feed(Resident([native.batch]))
        trainer.train(1)
        seen = trainer.observe()
        kinds = ("convolution", "recurrent", "attention", "dense")
        assert seen.layer_types == {(kind, "float32") for kind in kinds}
        assert (seen.attention_kernel, seen.settings["channels_last"]) == ("math", False)


@in_paddle
def test_a_padded_vocabulary_changes_no_result(paddle):
    network = small_models.language()["model"]
    with mock.patch("paddle.matmul", wraps=paddle.matmul) as matmul:
        padded = trained(network, words(2, 6), 2, device="gpu")
    plain = trained(network, words(2, 6), 2)
    assert matmul.call_args.args[1].shape == [64, 16]
    assert padded.take_losses() == pytest.approx(plain.take_losses())
    assert padded.observe().parameters == plain.observe().parameters
    for name, values in plain.weights().items():
        np.testing.assert_allclose(padded.weights()[name], values, atol=1e-6)


@in_paddle
def test_a_mixed_step_takes_its_loss_in_chunks_and_a_compiled_one_pads_too(paddle):
    network, functional = small_models.language()["model"], paddle.nn.functional
    expected = pytest.approx(trained(network, words(2, 6), 2).take_losses())
    with (
        mock.patch("trainmark.backends.paddle.loss._CHUNK_LOGITS", 40 * 5),
        mock.patch.object(functional, "cross_entropy", wraps=functional.cross_entropy) as each,
    ):
        assert (
            trained(network, words(2, 6), 2, device="gpu", precision="bf16").take_losses()
            == expected
        )
    assert [len(call.args[0]) for call in each.call_args_list] == [5, 5, 2] * 2
    assert trained(network, words(2, 6), 2, device="gpu", compiled=True).take_losses() == expected


@in_paddle
def test_the_loader_is_asked_for_batches_on_the_card(paddle):
    loader = SimpleNamespace(scale=np.ones((1, 3)), shift=np.ones((1, 3)), workers=1, load=None)
    with mock.patch.object(paddle.io.DataLoader, "__iter__", autospec=True) as opened:
        opened.return_value = iter(())
        list(configure(device="gpu").load(loader))
    assert not opened.call_args.args[0].pin_memory


@in_paddle
def test_16_bit_logits_are_never_all_widened_at_once(paddle):
    from trainmark.backends.paddle import loss

    configure()
    core, values = paddle.base.core, np.random.default_rng(0).random((4, 65, 500), np.float32)
    labels = paddle.to_tensor(np.arange(-1, 259).reshape(4, 65))

    def backward(chunked):
        logits = paddle.to_tensor(values).astype("bfloat16").detach()
        logits.stop_gradient = False
        core.host_memory_stat_reset_peak_value("Allocated", 0)
        before = core.host_memory_stat_current_value("Allocated", 0)
        with mock.patch.object(loss, "_CHUNK_LOGITS", 500 * 16):
            mean = loss.cross_entropy(logits, labels, "mean", chunked)
        peak = core.host_memory_stat_peak_value("Allocated", 0) - before
        mean.backward()
        return float(mean), logits.grad.astype("float32").numpy(), peak / values.size

    (whole, gradient, most), (in_chunks, same, least) = backward(False), backward(True)
    assert in_chunks == pytest.approx(whole)
    np.testing.assert_array_equal(same, gradient)
    # Four bytes of each are the softmax, which the backward pass needs.
    assert least < 7 < 8 <= most


@in_paddle
def test_the_peak_is_measured_with_a_transposed_operand(paddle):
    configure()
    square = runtime().squarer(np.array([[1, 2], [3, 4]], np.float32), "float32", 0)
    assert square(1) == 1 * 1 + 2 * 2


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


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["allreduce", "ps"])
def test_the_transport_is_recorded(strategy):
    (result,) = trainmark.run("lenet", framework="paddle", devices=2, strategy=strategy, **BRIEFLY)
    settings = result.to_dict()["settings"]
    assert (settings["collective_transport"], settings["convolution_dtype"]) == ("gloo", "float32")
