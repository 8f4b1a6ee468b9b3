"""What TensorFlow does on a GPU, as far as its CPU build can show.

TensorFlow takes its devices and threads once, so most checks run in one process of their own.
"""

import functools
import itertools
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import trainmark
from support import small_models
from support.commands import BRIEFLY, ROOT
from support.faults import faulty_python, in_tensorflow
from trainmark import layers
from trainmark.backends.catalog import FRAMEWORKS
from trainmark.backends.setup import Setup, Tree
from trainmark.data.feeds import Batch, Resident, Stream
from trainmark.errors import CaseError
from trainmark.models.optimizers import SGD
from trainmark.models.own import Native
from trainmark.models.weights import initial_weights
from trainmark.schema.case import PADDING
from trainmark.schema.rank_context import RankContext
from trainmark.worker.failures import as_failure
from trainmark.worker.timing import Stopwatch

slow = pytest.mark.slow
PAIR = RankContext(device_ids=(0, 1))
SETUP = Setup(
    batch_size=2,
    optimizer=SGD(0.1),
    device="cpu",
    context=RankContext(),
    threads=2,
    precision="fp32",
    loss_scale=None,
    compiled=False,
    mode="loop",
    tuning=True,
    channels_last=True,
    seed=0,
)
RANDOM = np.random.default_rng(0)
WORDS = Batch(*RANDOM.integers(40, size=(2, 2, 6)))
ROWS = Batch(RANDOM.random((2, 4), np.float32), np.arange(2))
SEQUENCES = RANDOM.random((2, 6, 4), np.float32)


@pytest.fixture(scope="module")
def process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), runtimes) as pool:
        # It starts with the first call, and must be able to import this module by name.
        with mock.patch.object(sys, "path", [*sys.path, str(ROOT)]):
            pool.submit(int).result()
        yield pool


@pytest.fixture
def inside(process):
    """Calls a function of this module in TensorFlow's process."""
    return lambda function, *args, **kwargs: process.submit(function, *args, **kwargs).result()


@functools.cache
def runtimes():
    """By how many replicas each has."""
    # oneDNN's allocator would wait 10 s before it refuses.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    from trainmark.backends.tensorflow.runtime import TensorFlowRuntime

    paired, alone = TensorFlowRuntime(), TensorFlowRuntime()
    paired.join(PAIR, "cpu", SETUP.threads)
    alone.configure(SETUP, Stopwatch())
    return {1: alone, 2: paired}


def configured(**changes):
    setup = replace(SETUP, **changes)
    runtime = runtimes()[setup.context.replicas]
    return runtime, runtime.configure(setup, Stopwatch())


def built(network, batch, **changes):
    runtime, feeder = configured(**changes)
    with runtime.making_models():
        trainer = runtime.build(Tree(network, batch.inputs.shape[1:]), feeder)
    trainer.reset(initial_weights(network, 0))
    return trainer


def adopted(make, step=None, **changes):
    import tensorflow as tf

    runtime, feeder = configured(**changes)
    loss = None if step else lambda model, batch: tf.reduce_mean(model(batch))
    with runtime.making_models():
        return runtime.adopt(Native(model=make(), batch=SEQUENCES, loss=loss, step=step), feeder)


def traced(trainer, batch):
    """The step's graph. Tracing needs no kernels, so it may hold those that only a GPU has."""
    placed, replicas = trainer.feeder.place(batch), trainer.setup.context.replicas
    return trainer._step.get_concrete_function(
        (placed,) * replicas if replicas > 1 else placed
    ).graph


def with_a_gpu_for_keras():
    from keras.src.backend.tensorflow import rnn

    return mock.patch.object(rnn, "_is_gpu_available", lambda: True)


# Waiting, and the collectives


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


@slow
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


# `fit`


def fitted(context):
    """Three steps on batches of two shapes: what each took, and the bytes in the dataset."""
    import tensorflow as tf

    trainer = built(layers.Dense(4, 2), ROWS, context=context, mode="fit")
    feed = Resident([ROWS, Batch(ROWS.inputs[:1], ROWS.labels[:1])])
    feeds, taken, note = [feed] * context.replicas, [], trainer._note_step
    trainer._note_step = lambda batch, loss: (taken.append(batch), note(batch, loss))
    trainer.feed(*feeds)
    trainer.train(3)
    trainer.close()
    first, _, third = map(tf.nest.flatten, taken)
    element = next(iter(trainer.feeder.for_fit(feeds)[0]))
    leaves = tf.nest.flatten(element, expand_composites=True)
    return SimpleNamespace(
        samples=trainer.samples,
        is_reused=all(one is other for one, other in zip(first, third, strict=True)),
        devices=[leaf.device[-5:] for leaf in first],
        dataset_bytes=sum(leaf.numpy().nbytes for leaf in leaves),
        transport=trainer.observe().collective_transport,
    )


@pytest.mark.parametrize(("context", "transport"), [(RankContext(), None), (PAIR, "local ring")])
def test_fit_trains_on_the_placed_batches_without_copying_them(inside, context, transport):
    found = inside(fitted, context)
    assert found.is_reused
    assert found.dataset_bytes == 8 * context.replicas
    assert found.samples == (2 + 1 + 2) * context.replicas
    assert found.devices == [f"CPU:{index}" for index in context.device_ids for _ in ROWS]
    assert found.transport == transport


def checks_for_the_end_of_a_stream():
    _, feeder = configured(context=PAIR, mode="fit")
    dataset, _ = feeder.for_fit([Stream(lambda: itertools.repeat(ROWS))] * 2)
    return dataset._enable_get_next_as_optional


def test_replicas_under_fit_do_not_meet_at_each_step_to_look_for_the_end(inside):
    assert not inside(checks_for_the_end_of_a_stream)


# Each layer's type

TREES = {
    "vision": (
        small_models.vision(),
        Batch(RANDOM.random((2, 12, 12, 3), np.float32), np.arange(2)),
        {"dense", "convolution", "attention"},
    ),
    "language": (small_models.language()["model"], WORDS, {"dense", "attention"}),
    "tied head alone": (
        layers.TiedEmbedding(layers.Embedding(40, 8), layers.Identity()),
        WORDS,
        {"dense"},
    ),
    "lstm": (
        layers.Sequential(layers.Embedding(40, 8), layers.LSTM(8, 40)),
        WORDS,
        {"recurrent"},
    ),
}


def observed_tree(name, **changes):
    network, batch, _ = TREES[name]
    trainer = built(network, batch, **changes)
    traced(trainer, batch)
    return trainer.observe()


@pytest.mark.parametrize(
    ("name", "precision", "dtype"),
    [
        ("vision", "bf16", "bfloat16"),
        ("language", "bf16", "bfloat16"),
        ("tied head alone", "fp16", "float16"),
        ("lstm", "fp32", "float32"),
    ],
)
def test_each_kind_of_layer_in_a_tree_is_read_back(inside, name, precision, dtype):
    observed, kinds = inside(observed_tree, name, precision=precision), TREES[name][2]
    assert observed.layer_types == {(kind, dtype) for kind in kinds}
    assert observed.attention_kernel == ("unfused" if "attention" in kinds else None)


@slow
@pytest.mark.parametrize(("precision", "dtype"), [("bf16", "bfloat16"), ("fp16", "float16")])
def test_a_translator_is_narrow_in_every_layer(precision, dtype):
    options = {**BRIEFLY, "batch_size": 2, "seq_len": 4, "classes": 50, "precision": precision}
    (result,) = trainmark.run("seq2seq", framework="tensorflow", **options)
    settings = result.records[0].settings
    assert (settings["dense_dtype"], settings["recurrent_dtype"]) == (dtype, dtype)


def observed_on_cudnn(**changes):
    with with_a_gpu_for_keras():
        return observed_tree("lstm", **changes)


@pytest.mark.parametrize(
    ("changes", "dtype", "is_cudnn"),
    [
        ({"precision": "bf16"}, "float32", True),
        ({"precision": "fp16"}, "float16", True),
        ({"precision": "bf16", "compiled": True}, "bfloat16", False),
    ],
    ids=str,
)
def test_an_lstm_on_cudnn_is_not_called_bf16(inside, changes, dtype, is_cudnn):
    observed = inside(observed_on_cudnn, **changes)
    assert observed.layer_types == {("recurrent", dtype)}
    assert observed.settings["cudnn_rnn"] == is_cudnn


def keras_model(name):
    import keras
    import tensorflow as tf

    class Own(keras.layers.Layer):
        """Its policy says bf16, whatever it does."""

        def __init__(self, compute):
            super().__init__()
            self.compute, self.kernel = compute, self.add_weight((4, 4), autocast=False)
            self.dense = keras.layers.Dense(4)

        def call(self, inputs):
            return self.compute(self, self.dense(inputs))

    def widened(layer, values):
        return tf.cast(values, tf.float32) @ layer.kernel

    def attended(_, values):
        return tf.nn.softmax(tf.matmul(values, values, transpose_b=True) / 2) @ values

    def traced_earlier():
        function = tf.function(lambda values: widened(model, values))
        model = Own(lambda _, values: function(values))
        model(SEQUENCES)
        return model

    def functional():
        inputs = keras.Input(SEQUENCES.shape[1:])
        values = keras.layers.Conv1D(4, 1, dtype="float32")(inputs)
        values = keras.layers.MultiHeadAttention(2, 2, dropout=0.1)(values, values)
        return keras.Model(inputs, keras.layers.GRU(4, dtype="mixed_float16")(values))

    return {
        "widened": lambda: Own(widened),
        "own attention": lambda: Own(attended),
        "traced earlier": traced_earlier,
        "functional": functional,
        "lstm": lambda: keras.Sequential([keras.layers.Bidirectional(keras.layers.LSTM(4))]),
        "cudnn": lambda: keras.Sequential([keras.layers.LSTM(4, use_cudnn=True)]),
    }[name]()


def observed_native(name, has_step=False, **changes):
    import tensorflow as tf

    def step(model, optimizer, batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(batch))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    try:
        trainer = adopted(lambda: keras_model(name), step if has_step else None, **changes)
        traced(trainer, SEQUENCES)
        return trainer.observe()
    except CaseError as error:
        return error.status, error.reason


@pytest.mark.parametrize(
    ("name", "has_step", "types"),
    [
        ("widened", False, "dense:bfloat16 dense:float32"),
        ("traced earlier", False, "dense:bfloat16 dense:float32"),
        ("own attention", False, "dense:bfloat16 attention:bfloat16"),
        (
            "functional",
            True,
            "convolution:float32 dense:bfloat16 attention:bfloat16 recurrent:float16",
        ),
    ],
)
def test_a_keras_model_is_labelled_by_its_tensors_and_not_its_policy(inside, name, has_step, types):
    observed = inside(observed_native, name, has_step, precision="bf16")
    assert {":".join(pair) for pair in observed.layer_types} == set(types.split())
    assert observed.attention_kernel == ("unfused" if "attention" in types else None)


def test_replicas_with_an_own_step_are_read_back_too(inside):
    observed = inside(observed_native, "own attention", True, context=PAIR)
    assert observed.layer_types == {("dense", "float32"), ("attention", "float32")}
    assert observed.collective_transport == "local ring"


def compiled_with_a_gpu(name):
    with with_a_gpu_for_keras():
        return observed_native(name, compiled=True)


def test_xla_is_not_given_the_cudnn_lstm_of_a_keras_model(inside):
    assert inside(compiled_with_a_gpu, "lstm").settings["cudnn_rnn"] is False
    status, reason = inside(compiled_with_a_gpu, "cudnn")
    assert status == "unsupported"
    assert "use_cudnn=True" in reason


def observed_under_grapplers_rewrite():
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"auto_mixed_precision_onednn_bfloat16": True})
    try:
        return observed_native("widened")
    finally:
        tf.config.optimizer.set_experimental_options(
            {"auto_mixed_precision_onednn_bfloat16": False}
        )


def test_a_model_that_has_its_graph_narrowed_later_is_not_called_fp32(inside):
    assert inside(observed_under_grapplers_rewrite)[0] == "unsupported"


# Logits


def language_step(chunk_logits=None, **changes):
    network, batch, _ = TREES["tied head alone"]
    trainer = built(network, batch, **{"precision": "bf16", **changes})
    batch = Batch(batch.inputs, np.where(np.eye(2, 6), PADDING, batch.labels))
    if chunk_logits:
        sizes = dict.fromkeys(["_CHUNK_LOGITS", "_MANY_LOGITS"], chunk_logits)
        with mock.patch.multiple("trainmark.backends.tensorflow.loss", **sizes):
            graph = traced(trainer, batch)
    else:
        graph = traced(trainer, batch)

    def shapes(name):
        found = (each for each in graph.get_operations() if each.type == name)
        return [tuple(each.outputs[-1].shape) for each in found]

    return SimpleNamespace(
        loss=float(trainer.step(trainer.feeder.place(batch))),
        table=next(iter(trainer.weights().values())),
        logits=shapes("Einsum")[0],
        widened=shapes("SparseSoftmaxCrossEntropyWithLogits"),
    )


def test_padding_the_vocabulary_changes_no_result(inside):
    padded, plain = inside(language_step), inside(language_step, tuning=False)
    assert (padded.logits, plain.logits) == ((2, 6, 64), (2, 6, 40))
    assert padded.loss == pytest.approx(plain.loss, rel=1e-6)
    np.testing.assert_allclose(padded.table, plain.table, atol=1e-6)


@pytest.mark.parametrize("precision", ["bf16", pytest.param("fp16", marks=slow)])
def test_many_logits_are_widened_a_chunk_at_a_time_to_the_same_result(inside, precision):
    chunked = inside(language_step, 100, precision=precision)
    whole = inside(language_step, precision=precision)
    assert whole.widened == [(12, 40)]
    assert max(chunked.widened) == (3, 40)
    assert chunked.loss == pytest.approx(whole.loss, rel=1e-6)
    np.testing.assert_array_equal(chunked.table, whole.table)


def chunks_of_gpt2(batch_size, **changes):
    from trainmark.backends.tensorflow.loss import chunk_count

    return chunk_count(replace(SETUP, **changes), batch_size * 1024 * 50_257)


def test_no_loss_kernel_gets_more_logits_than_32_bits_can_count(inside):
    assert inside(chunks_of_gpt2, 41) == 1
    assert inside(chunks_of_gpt2, 42) > 1


def square_of(matrix):
    import tensorflow as tf

    with mock.patch.object(tf, "matmul", wraps=tf.matmul) as product:
        corner = runtimes()[2].squarer(matrix, "float32", 1)(1)
    return corner, product.call_args.args[0] is product.call_args.args[1]


def test_the_peak_multiplies_by_the_transpose_without_a_copy(inside):
    assert inside(square_of, np.array([[1, 2], [3, 4]], np.float32)) == (1 * 1 + 2 * 2, True)


def devices_reset():
    import tensorflow as tf

    with mock.patch.object(tf.config.experimental, "reset_memory_stats") as reset:
        runtimes()[2].reset_peak_gpu_bytes()
    return [call.args[0] for call in reset.call_args_list]


def test_the_peak_memory_of_every_replica_is_reset(inside):
    assert inside(devices_reset) == ["CPU:0", "CPU:1"]


@pytest.mark.parametrize(
    ("device", "precision", "task", "is_set"),
    [
        ("gpu", "fp16", "images", True),
        ("gpu", "fp32", "images", False),
        ("cpu", "bf16", "images", False),
    ],
)
def test_rocm_keeps_narrow_images_channels_last(device, precision, task, is_set):
    case = SimpleNamespace(device=device, precision=precision, batch_size=8)
    assert ("TF_USE_ROCM_NHWC" in FRAMEWORKS["tensorflow"].case_variables(case, task)) == is_set


# Out of memory

HINT = (
    "\nHint: If you want to see a list of allocated tensors when OOM happens, add "
    "report_tensor_allocations_upon_oom to RunOptions for current allocation info."
)
NO_ALGORITHM = "No algorithm worked!  Error messages:\n  Profiling failure on CUDNN engine eng1{}: "


def status_of(kind, message, peak=0):
    import tensorflow as tf

    error = getattr(tf.errors, f"{kind}Error")(None, None, message)
    used = {"current": 0, "peak": peak}
    with mock.patch.object(tf.config.experimental, "get_memory_info", lambda _: used):
        return as_failure(error, runtimes()[1], False).status


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("ResourceExhausted", "failed to allocate memory [Op:AddV2]"),
        ("ResourceExhausted", "Collective ops is aborted by: failed to allocate memory"),
        ("ResourceExhausted", "Failed to allocate request for 1.50GiB (1610612736B) on device"),
        ("Internal", "Failed copying input tensor to GPU:0: Dst tensor is not initialized."),
        ("Internal", "SameWorkerRecvDone unable to allocate output tensor. Key: /job:localhost"),
        ("Unknown", "CUDNN_STATUS_ALLOC_FAILED in cuda_dnn.cc(1990)"),
        ("Unknown", "CUDNN failed to allocate the scratch space for the runner"),
        ("Aborted", "Collective ops is aborted by: RESOURCE_EXHAUSTED: failed to allocate memory"),
        ("NotFound", f"{NO_ALGORITHM}Failed to allocate the requested memory size (9)."),
        ("Aborted", "Operation received an exception:Status: 1, message: could not create"),
    ],
)
def test_each_spelling_of_a_failed_allocation_is_oom(inside, kind, message):
    assert inside(status_of, kind, message) == "oom"


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("ResourceExhausted", f"/tmp/cache_0.data; No space left on device{HINT}"),
        ("ResourceExhausted", f"/data/train-00001; Too many open files{HINT}"),
        ("ResourceExhausted", "Received message larger than max (5242880 vs. 4194304)"),
        ("ResourceExhausted", "Shared memory size limit exceeded: requested 131072"),
        ("Internal", "CUDA_ERROR_ILLEGAL_ADDRESS: an illegal memory access was encountered"),
        ("InvalidArgument", "the memory of the attention layer has rank 2"),
    ],
)
def test_other_resources_and_mere_mentions_of_memory_stay_failed(inside, kind, message):
    assert inside(status_of, kind, message) == "failed"


@pytest.mark.parametrize(
    ("kind", "message"),
    [("NotFound", NO_ALGORITHM), ("FailedPrecondition", "DNN library initialization failed.")],
)
def test_a_failing_library_is_oom_only_on_a_full_device(inside, kind, message):
    # More than any address space holds, so that the allocator really refuses.
    full = inside(status_of, kind, message, peak=2**55)
    assert (full, inside(status_of, kind, message)) == ("oom", "failed")


def status_of_a_real_failure(place):
    import keras
    import tensorflow as tf

    def huge(size):
        return tf.reduce_sum(tf.random.uniform([size]))

    def in_python():
        yield np.empty(2**60, np.uint8)

    def damaged_constant():
        graph = tf.function(lambda: tf.constant([1.0, 2.0], name="c")).get_concrete_function().graph
        definition = graph.as_graph_def()
        definition.node[0].attr["value"].tensor.tensor_content = b"abc"
        return tf.function(lambda: tf.import_graph_def(definition, return_elements=["c:0"]))()

    size = tf.constant(2**58, tf.int64)
    sizes, strategy = tf.data.Dataset.from_tensors(size), runtimes()[2]._strategy.distribution
    text = tf.TensorSpec([None], tf.uint8)
    attempts = {
        "keras": lambda: keras.layers.Lambda(huge)(size),
        "graph": lambda: tf.function(huge)(size),
        "autograph": lambda: tf.function(lambda: tf.constant(next(in_python())))(),
        "replicas": lambda: tf.function(lambda n: strategy.run(huge, (n,)))(size),
        "xla": lambda: tf.function(lambda x: tf.fill([2**28, 2**30], x), jit_compile=True)(1.0),
        "tf.data": lambda: list(sizes.map(huge).prefetch(1)),
        "generator": lambda: list(tf.data.Dataset.from_generator(in_python, output_signature=text)),
        "constant": tf.function(lambda: tf.zeros([2**28, 2**30]), autograph=False),
        "damaged constant": damaged_constant,
        "full disk": tf.function(lambda: tf.io.write_file("/dev/full", "text")),
    }
    try:
        attempts[place]()
    except Exception as error:
        return as_failure(error, runtimes()[1], False).status
    return None


@pytest.mark.parametrize(
    "place", ["keras", "graph", "autograph", "replicas", "xla", "tf.data", "generator", "constant"]
)
def test_a_real_failed_allocation_is_oom_in_every_wrapping(inside, place):
    assert inside(status_of_a_real_failure, place) == "oom"


def test_a_damaged_constant_stays_failed_though_a_huge_one_has_the_same_words(inside):
    assert inside(status_of_a_real_failure, "damaged constant") == "failed"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_real_full_disk_stays_failed(inside):
    assert inside(status_of_a_real_failure, "full disk") == "failed"
