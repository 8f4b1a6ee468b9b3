"""What JAX would do on a card: its real programs lowered for CUDA, with only the card faked.

Functions marked `in_jax` run in one child process, so that the tests' own never imports JAX.
"""

import contextlib
import functools
import os
import pickle
import re
import subprocess
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from support import small_models
from support.commands import BRIEF_FLAGS, ROOT, cli_json, free_port
from trainmark.backends.catalog import FRAMEWORKS, load_runtime
from trainmark.backends.setup import Setup, Tree
from trainmark.data.feeds import Batch, Resident
from trainmark.errors import CaseError
from trainmark.models import layers
from trainmark.models.catalog import MODELS
from trainmark.models.optimizers import SGD
from trainmark.models.own import Native
from trainmark.models.weights import initial_weights, tensors
from trainmark.schema.case import PADDING
from trainmark.schema.rank_context import RankContext
from trainmark.worker import readback
from trainmark.worker.failures import as_failure

H100, V100, MI300 = "9.0", "7.0", "gfx942"
FORWARD, BACKWARD = "__cudnn$fmhaSoftmax", "__cudnn$fmhaSoftmaxBackward"
FRACTION, OLDER_FRACTION = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
_CHILD_FUNCTIONS = {}


class Child:
    def __init__(self, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("XLA_", "JAX_"))}
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT / "tests")]))
        ours = {"JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1", "PYTHONPATH": path}
        self._process = subprocess.Popen(
            [sys.executable, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=inherited | ours | variables,
        )

    def ask(self, name, *arguments, **options):
        pickle.dump((name, arguments, options), self._process.stdin)
        self._process.stdin.flush()

    def answer(self):
        result, error = pickle.load(self._process.stdout)
        assert not error, error
        return result

    def __enter__(self):
        return self

    def __exit__(self, *_details):
        self._process.kill()
        self._process.communicate()


@pytest.fixture(scope="module")
def child():
    with Child() as started:
        yield started


def in_jax(function):
    _CHILD_FUNCTIONS[function.__name__] = function

    def call(child, *arguments, **options):
        child.ask(function.__name__, *arguments, **options)
        return child.answer()

    return call


def serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek():
        name, arguments, options = pickle.load(sys.stdin.buffer)
        try:
            reply = _CHILD_FUNCTIONS[name](*arguments, **options), None
        except Exception:
            reply = None, traceback.format_exc()
        pickle.dump(reply, replies)
        replies.flush()


def runtime():
    return load_runtime("jax", tuning=False)


def fake_card(capability):
    return SimpleNamespace(platform="gpu", compute_capability=capability)


def configured(precision, card=None, tuning=True):
    """A feeder for the CPU, which passes for that card."""
    import jax

    setup = Setup(
        batch_size=2,
        optimizer=SGD(1.0),
        device="cpu",
        context=RankContext(),
        threads=1,
        precision=precision,
        loss_scale=1.0,
        compiled=True,
        mode="loop",
        tuning=tuning,
        channels_last=True,
        seed=0,
    )
    feeder = runtime().configure(setup, contextlib.nullcontext())
    if card:
        feeder.to_device = functools.partial(jax.device_put, device=feeder.device)
        feeder.device = fake_card(card)
        feeder.setup = Setup(**vars(setup) | {"device": "gpu"})
    return feeder


def with_cudnn():
    from jax._src.cudnn import fused_attention_stablehlo

    versions = SimpleNamespace(cudnn_get_version=lambda: 91000)
    return mock.patch.object(fused_attention_stablehlo, "cuda_versions", versions)


def words(length, vocabulary=40):
    rows = np.random.default_rng(0).integers(vocabulary, size=(2, 2, length), dtype=np.int32)
    return Batch(*rows)


def transformer(width=16, causal=True, vocabulary=40):
    attend = layers.Sequential(layers.Dense(width, 3 * width), layers.Attention(2, causal))
    return layers.TiedEmbedding(layers.Embedding(vocabulary, width), attend)


def for_cuda(function, *arguments):
    return function.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()


def shapes_only(network, batch, feeder, strategy=None):
    """A trainer whose weights take no memory, as it stands after a step."""
    import jax

    from trainmark.backends.jax.strategy import SingleDevice
    from trainmark.backends.jax.trainer import JaxTreeTrainer

    class OnCard(jax.ShapeDtypeStruct):
        def devices(self):
            return [feeder.device]

    trainer = JaxTreeTrainer(Tree(network, batch[0].shape[1:]), feeder, strategy or SingleDevice())
    if not strategy:
        feeder.to_device = functools.partial(jax.tree.map, lambda a: OnCard(a.shape, a.dtype))
    trainer.reset({each.name: np.zeros(each.shape, np.float32) for each in tensors(network)})
    trainer._last_batch = tuple(map(jax.device_put, batch))
    return trainer


@in_jax
def lowered(network, batch, precision, card=H100, tuning=True):
    """The step's text, the score's, and what is read back."""
    trainer = shapes_only(network, batch, configured(precision, card, tuning))
    with with_cudnn():
        arguments = trainer._state, trainer._last_batch
        step, score = (for_cuda(each, *arguments) for each in (trainer._step, trainer._score))
        return step, score, trainer.observe()


def products(text):
    return re.findall(r"stablehlo\.(?:dot_general|convolution)\b.*", text)


@pytest.mark.parametrize(
    ("precision", "length", "causal"),
    [("bf16", 12, True), ("bf16", 197, False), ("fp16", 13, True)],
)
def test_attention_in_16_bits_is_cudnns_and_holds_no_scores(child, precision, length, causal):
    step, score, observed = lowered(child, transformer(causal=causal), words(length), precision)
    assert BACKWARD in step
    assert FORWARD in score
    assert not re.search(rf"tensor<[\dx]*x{length}x{length}x", step + score)
    assert (observed.attention_kernel, observed.warnings) == ("cudnn", ())


@pytest.mark.parametrize(
    ("precision", "card", "width", "warning"),
    [
        ("fp32", H100, 16, ""),
        ("fp16", V100, 16, ""),
        ("bf16", MI300, 16, ""),
        ("bf16", "8.0", 12, "multiple of 8"),
    ],
)
def test_attention_is_xlas_where_cudnn_has_no_kernel(child, precision, card, width, warning):
    step, score, observed = lowered(child, transformer(width), words(12), precision, card)
    assert "__cudnn" not in step + score
    assert observed.attention_kernel == "xla"
    assert [warning in each for each in observed.warnings] == [True] * bool(warning)


def test_a_head_that_cudnn_refuses_costs_only_its_own_layer_the_kernel(child):
    both = layers.Sequential(transformer(), layers.Dense(40, 36), layers.Attention(2))
    assert lowered(child, both, words(12), "bf16")[2].attention_kernel == "cudnn, xla"


@in_jax
def padding_error(causal):
    """What cuDNN is asked for, computed by XLA, against plain attention."""
    import jax

    from trainmark.backends.jax.attention import AttentionKernels

    configured("fp32")
    inputs = np.random.default_rng(0).normal(size=(2, 3, 48)).astype(jax.numpy.bfloat16)
    real = jax.nn.dot_product_attention

    def outcome(card):
        def attend(values):
            return AttentionKernels(fake_card(card)).attend(layers.Attention(2, causal), values)

        def both(values):
            outputs, backward = jax.vjp(attend, values)
            return jax.numpy.concatenate([outputs, *backward(outputs)], -1)

        return np.array(jax.jit(both)(inputs), np.float32)

    def by_xla(*parts, implementation, **options):
        assert (implementation, parts[0].shape[1]) == ("cudnn", 4)
        return real(*parts, **options)

    with mock.patch("jax.nn.dot_product_attention", by_xla):
        padded = outcome(H100)
    return float(np.abs(padded - outcome(V100)).max())


@pytest.mark.parametrize("causal", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_position_that_evens_an_odd_length_changes_no_result(child, causal):
    assert padding_error(child, causal) < 0.02


@in_jax
def one_step(network, batch, precision, card=None, tuning=True):
    """The loss, the change of all weights, the score's loss and what is read back."""
    trainer = runtime().build(
        Tree(network, batch.inputs.shape[1:]), configured(precision, card, tuning)
    )
    start = initial_weights(network, 0)
    trainer.reset(start)
    trainer.feed(Resident([batch]))
    with with_cudnn():
        score = trainer.score(trainer.feeder.place(batch))
        trainer.train(1)
    change = np.concatenate(
        [(new - start[name]).ravel() for name, new in trainer.weights().items()]
    )
    return trainer.take_losses()[0], change, score.loss / score.labels, trainer.observe()


def difference(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_a_kernel_that_fails_to_compile_gives_way_and_padded_words_change_nothing(child):
    # cuDNN's kernel passes JAX's checks here, and then cannot be compiled for a CPU.
    loss, change, scored, observed = one_step(child, transformer(), words(12), "bf16", H100)
    plain = one_step(child, transformer(), words(12), "bf16", tuning=False)
    assert observed.attention_kernel == "xla"
    assert "attention ran unfused" in observed.warnings[0]
    assert (observed.settings["padded_vocabulary"], observed.parameters) == (
        64,
        plain[3].parameters,
    )
    assert (loss, scored) == pytest.approx((plain[0], plain[0]), rel=1e-3)
    assert difference(change, plain[1]) < 0.01


@pytest.mark.slow
def test_attention_trains_in_fp16_on_a_cpu_too(child):
    loss, change, _, observed = one_step(child, transformer(), words(12), "fp16")
    exact = one_step(child, transformer(), words(12), "fp32")
    assert observed.layer_types == {("dense", "float16"), ("attention", "float16")}
    assert loss == pytest.approx(exact[0], rel=1e-3)
    assert difference(change, exact[1]) < 0.01


@in_jax
def retries_after(message):
    import jax

    from trainmark.backends.jax.attention import AttentionKernels

    kernels = AttentionKernels(fake_card(H100))
    inputs = jax.ShapeDtypeStruct((2, 4, 48), "bfloat16")
    with with_cudnn():
        jax.eval_shape(functools.partial(kernels.attend, layers.Attention(2)), inputs)
    return [kernels.fall_back(RuntimeError(message)) for _ in range(2)]


def test_the_unfused_kernel_is_tried_once_and_not_when_memory_ran_out(child):
    assert retries_after(child, "INTERNAL: No valid engine configs for Matmul_") == [True, False]
    assert retries_after(child, "Out of memory while trying to allocate 9GiB.") == [False, False]


def test_the_tied_head_multiplies_aligned_rows_unless_tunings_are_off(child):
    for tuning, logits in ((True, 128), (False, 101)):
        step, _, observed = lowered(
            child, transformer(vocabulary=101), words(12), "bf16", H100, tuning
        )
        assert any(line.endswith(f"<2x12x{logits}xbf16>") for line in products(step))
        assert observed.parameters == 101 * 16 + 17 * 48


@in_jax
def kept_for_backward(network, batch):
    import jax

    trainer = shapes_only(network, batch, configured("bf16", H100))

    def residuals(state):
        def loss(parameters):
            return trainer._loss(parameters, state, trainer._last_batch)[0]

        return jax.tree.leaves(jax.vjp(loss, state.parameters)[1])

    return [(each.shape, str(each.dtype)) for each in jax.eval_shape(residuals, trainer._state)]


def test_the_loss_keeps_the_logits_only_in_16_bits(child):
    network = layers.TiedEmbedding(layers.Embedding(101, 16), layers.Identity())
    kept = kept_for_backward(child, network, words(12))
    assert [dtype for shape, dtype in kept if np.prod(shape) >= 2 * 12 * 101] == ["bfloat16"]


@in_jax
def loss_and_gradient_on_a_card(logits, labels):
    import jax

    from trainmark.backends.jax.loss import summed_loss

    setup = configured("fp32", H100).setup
    both = jax.jit(jax.value_and_grad(lambda values: 2 * summed_loss(values, labels, setup)))
    return jax.device_get(both(logits))


def test_a_cards_loss_is_cross_entropy_and_skips_padding(child):
    # The chances are 1/4 and 3/4, from logits whose exponentials would overflow.
    logits = np.tile(np.float32([100, 100 + np.log(3)]), (3, 1))
    loss, gradient = loss_and_gradient_on_a_card(child, logits, np.array([0, PADDING, 1]))
    assert loss == pytest.approx(2 * np.log(4 * 4 / 3), rel=1e-4)
    assert gradient == pytest.approx(np.array([[-1.5, 1.5], [0, 0], [0.5, -0.5]]), rel=1e-4)


@pytest.mark.slow
def test_variance_in_one_pass_is_as_near_to_float32_as_in_two(child):
    network = layers.Sequential(
        layers.BatchNorm(8, spatial=False), layers.LayerNorm(8), layers.Dense(8, 5)
    )
    random = np.random.default_rng(0)
    # Far from zero, where the mean of the squares loses most. Whole numbers are exact in bf16.
    rows = random.normal(100, 4, (64, 8)).round().astype(np.float32)
    batch = Batch(rows, random.integers(5, size=64, dtype=np.int32))
    exact, plain, tuned = (
        one_step(child, network, batch, precision, tuning=tuning)
        for precision, tuning in (("fp32", True), ("bf16", False), ("bf16", True))
    )
    one_pass = [each[3].settings["one_pass_variance"] for each in (exact, plain, tuned)]
    assert one_pass == [False, False, True]
    assert tuned[0] == pytest.approx(exact[0], rel=2e-3)
    assert difference(tuned[1], plain[1]) < 1e-3


def batch_for(task, shape):
    kind = np.float32 if len(shape) == 3 else np.int32
    labels = shape[-1:] if task in ("next-word", "translation") else ()
    return Batch(np.zeros((2, *shape), kind), np.zeros((2, *labels), np.int32))


KINDS = {
    "vision": {"dense", "convolution", "attention"},
    "fcn5": {"dense"},
    **dict.fromkeys(
        ("lenet", "alexnet-cifar", "resnet20", "vgg16", "resnet50"),
        frozenset({"dense", "convolution"}),
    ),
    **dict.fromkeys(("lstm-ptb", "lstm-imdb", "seq2seq"), frozenset({"dense", "recurrent"})),
    "vit-s16": {"dense", "convolution", "attention"},
    "gpt2": {"dense", "attention"},
}
_QUICK = {("vision", "fp32"), ("vision", "fp16"), ("seq2seq", "bf16")}


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        pytest.param(name, precision, marks=() if (name, precision) in _QUICK else pytest.mark.slow)
        for name in KINDS
        for precision in DTYPES
    ],
)
def test_every_product_has_the_type_that_is_read_back(child, name, precision):
    if model := MODELS.get(name):
        network = model.build(model.input_shape, model.classes)
        batch = batch_for(model.task, model.input_shape)
    else:
        network, batch = small_models.vision(), batch_for("images", (12, 12, 3))
    step, _, observed = lowered(child, network, batch, precision)
    assert observed.layer_types == {(kind, DTYPES[precision]) for kind in KINDS[name]}
    assert observed.compute_dtype == DTYPES[precision]
    assert (observed.collective_transport, observed.warnings) == (None, ())
    fused = "attention" in KINDS[name] and precision != "fp32"
    assert (observed.attention_kernel == "cudnn") == (BACKWARD in step) == fused
    operands = {
        each
        for line in products(step)
        for each in re.findall(r"x([a-z]+\d+)>", line.split(" : ")[-1])
    }
    assert operands == {precision.replace("fp", "f")}
    assert {line.count("HIGHEST") for line in products(step)} == {2 * (precision == "fp32")}


@in_jax
def native_read_back(name, precision):
    import jax
    import jax.numpy as jnp

    def stack(weights, x):
        return jax.lax.scan(lambda h, w: (h @ w, None), x, jnp.stack([weights] * 3))[0]

    def recurrence(weights, x):
        turn = jax.jit(lambda h, row: (jnp.tanh(h @ weights + row), None))
        return jax.lax.scan(turn, x[0], x)[0]

    def by_hand(weights, x):
        return jax.nn.softmax(x @ weights @ x.mT) @ x

    def fused(weights, x):
        heads = (x @ weights)[:, :, None]
        return jax.nn.dot_product_attention(heads, heads, heads, implementation="cudnn")

    def wide_convolution(weights, x):
        wide = weights.astype("float32")[..., None]
        return jax.lax.conv((x @ weights).mT.astype("float32"), wide, (1,), "SAME")

    model = {
        "stack": stack,
        "recurrence": recurrence,
        "attention by hand": by_hand,
        "attention by JAX": lambda w, x: jax.nn.dot_product_attention(*[(x @ w)[:, :, None]] * 3),
        "attention by cuDNN": fused,
        "experts": lambda weights, x: x @ jnp.stack([weights] * 2),
        "wide convolution": wide_convolution,
        "stray": lambda weights, x: (x @ weights).astype("float16") @ weights.astype("float16"),
        "hasty": lambda weights, x: jnp.matmul(x, weights, precision="default"),
        "exact": lambda weights, x: jnp.matmul(x, weights, precision="highest"),
    }[name]
    # Like Muon, it multiplies matrices in float32.
    optimizer = SimpleNamespace(init=lambda _: (), update=lambda g, state, _: (g @ g.T @ g, state))
    native = Native(
        model=np.ones((8, 8), np.float32),
        loss=lambda weights, x: model(weights, x).sum(),
        optimizer=optimizer,
    )
    trainer = runtime().adopt(native, configured(precision, H100))
    trainer._last_batch = np.ones((2, 4, 8), np.float32)
    with with_cudnn():
        observed = trainer.observe()
    setup = Setup(**vars(trainer.setup) | {"device": "cpu"})
    try:
        readback.check_observed(setup, observed)
    except CaseError as error:
        return observed, f"{error.status}: {error.reason}"
    return observed, " ".join(observed.warnings + readback.precision_warnings(setup, observed))


@pytest.mark.parametrize(
    ("name", "kinds", "kernel"),
    [
        ("stack", {"dense"}, None),
        ("experts", {"dense"}, None),
        ("recurrence", {"recurrent"}, None),
        ("attention by hand", {"dense", "attention"}, "xla"),
        ("attention by JAX", {"dense", "attention"}, "xla"),
        ("attention by cuDNN", {"dense", "attention"}, "cudnn"),
    ],
)
def test_a_users_layers_are_read_from_their_program(child, name, kinds, kernel):
    observed, said = native_read_back(child, name, "bf16")
    assert observed.layer_types == {(kind, "bfloat16") for kind in kinds}
    assert (observed.attention_kernel, observed.compute_dtype, said) == (kernel, "bfloat16", "")


@pytest.mark.parametrize(
    ("name", "precision", "expected"),
    [
        ("wide convolution", "bf16", "not all of it is bf16: .* convolution layers in float32"),
        ("stray", "bf16", "unsupported: .*float16"),
        ("hasty", "fp32", "unsupported: asked for fp32, .* dense layers in tf32"),
        ("exact", "tf32", "not all of it is tf32: dense layers computed in full fp32"),
        ("hasty", "tf32", ""),
    ],
)
def test_a_users_layer_in_another_precision_is_reported(child, name, precision, expected):
    assert re.fullmatch(expected, native_read_back(child, name, precision)[1])


@in_jax
def allocator_options(variables=None):
    """By jaxlib's own reading of the variables."""
    from jaxlib.xla_client import generate_pjrt_gpu_plugin_options

    kind = type(runtime())
    if variables is None:
        return generate_pjrt_gpu_plugin_options()
    others = {k: v for k, v in os.environ.items() if k != FRACTION}
    with mock.patch.dict(os.environ, others | variables, clear=True):
        kind()
        return generate_pjrt_gpu_plugin_options()


def test_jax_may_take_the_whole_card_even_without_tunings(child):
    assert allocator_options(child)["memory_fraction"] == 0.95
    options = allocator_options(child, FRAMEWORKS["jax"].default_variables)
    assert (options["memory_fraction"], options["preallocate"]) == (0.95, False)


@pytest.mark.parametrize("name", [FRACTION, OLDER_FRACTION])
def test_the_users_share_of_the_card_stands_under_either_name(child, name):
    assert allocator_options(child, {name: "0.4"})["memory_fraction"] == 0.4


@in_jax
def status_of(message, share_held=0.1):
    import jax

    statistics = {"bytes_limit": 1000, "pool_bytes": int(1000 * share_held)}
    card = SimpleNamespace(memory_stats=lambda: statistics)
    with mock.patch.object(runtime(), "_device", card, create=True):
        return as_failure(jax.errors.JaxRuntimeError(message), runtime(), False).status


@pytest.mark.parametrize(
    "message",
    [
        "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 16.98GiB.",
        "INTERNAL: Error dispatching computation: Out of memory allocating 140737488355328 bytes.",
        "INTERNAL: Autotuning failed for HLO: %fusion = f32[8] with error: Failed to profile "
        "configs: Out of memory while trying to allocate 16.98GiB.",
        "UNKNOWN: Failed to determine best cudnn convolution algorithm for: %conv Original error: "
        "Failed to allocate request for 528.00MiB (553648128B) on device ordinal 0",
        "RESOURCE_EXHAUSTED: Underlying backend ran out of memory trying to instantiate command "
        "buffer with 40 (total of 3 alive graphs in the process).",
        "INTERNAL: Failed to allocate 1048576 bytes for new constant",
        "INTERNAL: Failed to load in-memory CUBIN: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
        "INTERNAL: NCCL operation ncclCommInitRankConfig() failed: unhandled cuda error. Last NCCL "
        "warning(error) log entry (may be unrelated) 'Cuda failure 2 'out of memory''.",
    ],
)
def test_xlas_failures_to_allocate_are_oom(child, message):
    assert status_of(child, message) == "oom"


@pytest.mark.parametrize(
    "message",
    [
        "RESOURCE_EXHAUSTED: Shared memory size limit exceeded: requested 262144, available: 49152",
        "NOT_FOUND: No valid config found! Shared memory size limit exceeded: requested 262144",
        "RESOURCE_EXHAUSTED: Received message larger than max (5242880 vs. 4194304)",
        "RESOURCE_EXHAUSTED: /cache/entry; No space left on device",
        "INTERNAL: CUDA_ERROR_ILLEGAL_ADDRESS: an illegal memory access was encountered",
        "Out of memory errors are not handled by this model",
    ],
)
def test_an_error_that_only_mentions_memory_is_not_oom_even_on_a_full_card(child, message):
    assert status_of(child, message, share_held=1) == "failed"


@pytest.mark.parametrize(
    "message",
    [
        "INTERNAL: Failed to initialize BLAS support",
        "FAILED_PRECONDITION: DNN library initialization failed. Look at the errors above.",
        "INTERNAL: Autotuning failed for HLO: %dot with error: NOT_FOUND: No valid config found!",
        "INTERNAL: NCCL operation ncclGroupEnd() failed: unhandled cuda error",
    ],
)
def test_a_library_that_gives_up_is_oom_only_on_a_full_card(child, message):
    assert [status_of(child, message, held) for held in (0.1, 1)] == ["failed", "oom"]


@in_jax
def peaks(statistics):
    """Before and after the reset, and how often the two shapes of batch were compiled."""
    import jax

    network = layers.Sequential(layers.Embedding(40, 16), layers.Dense(16, 1000))
    own = type(runtime())()
    trainer = own.build(Tree(network, (500,)), configured("fp32"))
    trainer.reset(initial_weights(network, 0))
    trainer.feed(Resident([words(500), words(4)]))
    events = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    trainer.train(4)
    own._device = SimpleNamespace(memory_stats=lambda: statistics)
    before = own.peak_gpu_bytes()
    own.reset_peak_gpu_bytes()
    return before, own.peak_gpu_bytes(), sum("backend_compile" in name for name in events)


def test_trainings_peak_is_the_largest_steps_buffers_without_the_autotuners(child):
    held, logits = 10**6, 2 * 500 * 1000 * 4
    before, after, compiles = peaks(child, {"peak_bytes_in_use": 9 * 10**9, "bytes_in_use": held})
    assert (before, compiles) == (9 * 10**9, 2)
    assert held + logits <= after < held + 5 * logits


@pytest.mark.slow
def test_an_allocator_that_keeps_no_figures_gives_no_peak(child):
    assert peaks(child, None)[:2] == (None, None)


@in_jax
def squared(matrix):
    configured("fp32")
    return np.array(runtime().squarer(matrix, "float32", 0)(2))


def test_the_peaks_product_has_a_transposed_operand(child):
    assert squared(child, np.array([[1, 2], [3, 4]], np.float32)).tolist() == [[5, 11], [11, 25]]


@in_jax
def of_card(version):
    from trainmark.backends.jax.devices import collective_transport

    card = SimpleNamespace(platform="gpu", client=SimpleNamespace(platform_version=version))
    card.device_kind = "a card"
    with mock.patch("jax.local_devices", lambda: [card]):
        return collective_transport(card), runtime().toolkit().get("rocm")


def test_amds_cards_are_not_said_to_use_nvidias_libraries(child):
    assert of_card(child, "PJRT C API\ncuda 13000") == ("nccl", None)
    assert of_card(child, "PJRT C API\nrocm 60443484") == ("rccl", "60443484")


@in_jax
def why_no_gpu():
    with pytest.raises(CaseError) as caught:
        runtime().require_gpus("jax", (0,))
    return caught.value.reason


def test_a_variable_that_hides_the_card_is_named(child):
    assert "finds no GPU: JAX_PLATFORMS is 'cpu'" in why_no_gpu(child)


@pytest.mark.slow
def test_a_cuda_build_that_fell_back_on_the_cpu_says_why(monkeypatch):
    if Path("/dev/nvidiactl").exists():
        pytest.skip("a real plugin may find the GPU")
    Path("jax_plugins").mkdir()
    plugin = "def initialize(): raise RuntimeError('Unable to load cuDNN. Is it installed?')"
    Path("jax_plugins/broken.py").write_text(plugin)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)
    with Child(JAX_PLATFORMS="") as alone:
        assert "its plugin did not start (Unable to load cuDNN." in why_no_gpu(alone)


@in_jax
def default_device_of_second_card():
    import jax

    cards = jax.local_devices()
    setup = Setup(
        **vars(configured("fp32").setup)
        | {"device": "gpu", "context": RankContext(device_ids=(1,))}
    )
    with mock.patch("jax.local_devices", lambda backend: cards):
        runtime().configure(setup, contextlib.nullcontext())
    return [device.id for device in jax.numpy.ones(1).devices()]


@pytest.mark.slow
def test_a_users_arrays_are_made_on_the_card_that_was_asked_for():
    with Child(JAX_NUM_CPU_DEVICES="2") as alone:
        assert default_device_of_second_card(alone) == [1]


@in_jax
def joined(rank, address, meeting_file):
    import jax

    runtime().join(
        RankContext(rank=rank, trainers=(address,) * 2, meeting_file=meeting_file), "cpu", 1
    )
    strategy = runtime()._strategy
    trainer = shapes_only(transformer(causal=False), words(13), configured("bf16", H100), strategy)
    with with_cudnn():
        step = for_cuda(trainer._step, trainer._state, strategy.global_batch(trainer._last_batch))
        observed = trainer.observe()
    runtime().barrier()
    return SimpleNamespace(
        step=step,
        observed=observed,
        variables=dict(os.environ),
        xla_caches=jax.config.jax_persistent_cache_enable_xla_caches,
    )


def join_pair(first, second, meeting_file=None):
    address = f"127.0.0.1:{free_port()}"
    with Child(**first) as zero, Child(**second) as one:
        for rank, each in enumerate((zero, one)):
            each.ask("joined", rank, address, meeting_file)
        return zero.answer(), one.answer()


@pytest.mark.slow
def test_hosts_autotune_alone_if_any_has_a_cache_of_the_users():
    flags = "--xla_gpu_autotune_level=3"
    cached, other = join_pair({"JAX_COMPILATION_CACHE_DIR": "mine"}, {"XLA_FLAGS": flags})
    assert cached.variables["JAX_COMPILATION_CACHE_DIR"] == "mine"
    assert cached.variables["XLA_FLAGS"] == "--xla_gpu_shard_autotuning=false"
    assert other.variables["XLA_FLAGS"] == f"{flags} --xla_gpu_shard_autotuning=false"
    assert (cached.xla_caches, other.variables[FRACTION]) == ("none", "0.9")
    assert BACKWARD in other.step
    assert (other.observed.attention_kernel, other.observed.collective_transport) == (
        "cudnn",
        "gloo",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "meeting_file"),
    [
        ({}, None),
        ({"JAX_COMPILATION_CACHE_DIR": "shared"}, "on one host"),
        ({"JAX_COMPILATION_CACHE_DIR": "x", "XLA_FLAGS": "--xla_gpu_shard_autotuning=true"}, None),
    ],
)
def test_autotuning_stays_shared_where_that_is_safe_or_the_users_choice(variables, meeting_file):
    for rank in join_pair(variables, variables, meeting_file):
        assert rank.variables.get("XLA_FLAGS") == variables.get("XLA_FLAGS")


def test_only_rank_0_fills_jaxs_cache():
    from trainmark.measuring.repeat import Repeat

    def cache(*agents):
        repeat = SimpleNamespace(
            _case=SimpleNamespace(framework="jax", compile="on"),
            _planned=SimpleNamespace(topology=SimpleNamespace(links=agents), low_memory=False),
            record=SimpleNamespace(series="a"),
        )
        return Repeat._cache(repeat)

    assert cache("alpha", "alpha")
    assert cache("alpha", "beta") is None


@pytest.mark.slow
@pytest.mark.hosts
def test_no_host_has_a_cache_that_another_lacks(hosts):
    spy = "import os\nfrom trainmark.layers import *\ndef net(input_shape=(4, 4, 1)):\n"
    spy += "    assert 'JAX_COMPILATION_CACHE_DIR' not in os.environ\n"
    Path("spy.py").write_text(f"{spy}    return Sequential(Flatten(), Dense(16, 3))")
    flags = ["--framework=jax", *hosts.flags, *BRIEF_FLAGS]
    _, (result,) = cli_json("run", "spy.py:net", *flags, prefix=hosts.on("alpha"))
    assert (result["reason"], result["settings"]["collective_transport"]) == (None, "gloo")


def test_the_advice_names_each_tuning_that_a_card_was_measured_with(child):
    network = layers.Sequential(transformer(), layers.LayerNorm(40))
    observed = lowered(child, network, words(12), "bf16")[2]
    settings = observed.settings | {"attention_kernel": observed.attention_kernel}
    script_lines = functools.partial(
        FRAMEWORKS["jax"].script_lines, SimpleNamespace(precision="bf16")
    )
    for advice in (f"{FRACTION}=0.95", 'implementation="cudnn"', "to 64 words", "mean(x * x)"):
        assert advice in "\n".join(script_lines(settings))
        assert advice not in "\n".join(script_lines({}))


if __name__ == "__main__":
    serve()
