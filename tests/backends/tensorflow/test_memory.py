"""TensorFlow's peak memory, and running out."""

from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from trainmark.worker.failures import as_failure

from .trainers import runtimes


def devices_reset():
    import tensorflow as tf

    with mock.patch.object(tf.config.experimental, "reset_memory_stats") as reset:
        runtimes()[2].reset_peak_gpu_bytes()
    return [call.args[0] for call in reset.call_args_list]


def test_the_peak_memory_of_every_replica_is_reset(inside):
    assert inside(devices_reset) == ["CPU:0", "CPU:1"]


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
