"""TensorFlow's process-wide settings and devices."""

import keras
import numpy as np
import tensorflow as tf

from trainmark.backends.base import Runtime, Trainer, TreeTrainer
from trainmark.backends.feeder import Feeder, Waiting
from trainmark.backends.setup import Setup, Tree
from trainmark.backends.tensorflow.feeder import TensorFlowFeeder
from trainmark.backends.tensorflow.native import TensorFlowNativeTrainer
from trainmark.backends.tensorflow.trainer import TensorFlowTreeTrainer
from trainmark.models.own import Native
from trainmark.models.weights import Array


class TensorFlowRuntime(Runtime):
    _device = ""

    def versions(self) -> dict[str, str]:
        return {"tensorflow": tf.__version__, "keras": keras.__version__}

    def gpus(self) -> tuple[str, ...]:
        return tuple(
            tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name)
            for gpu in tf.config.list_physical_devices("GPU")
        )

    def configure(self, setup: Setup, waiting: Waiting) -> Feeder:
        if not self._device:
            self._device = _initialise(setup)
        tf.config.experimental.enable_tensor_float_32_execution(setup.precision == "tf32")
        # These replace whatever the user's keras.json says.
        keras.config.set_floatx(setup.weight_dtype)
        keras.config.set_image_data_format("channels_last")
        keras.config.set_dtype_policy(
            f"mixed_{setup.compute_dtype}" if setup.mixed else setup.compute_dtype
        )
        keras.utils.set_random_seed(setup.seed % 2**32)
        return TensorFlowFeeder(setup, waiting, self._device)

    def build(self, tree: Tree, feeder: TensorFlowFeeder) -> TreeTrainer:
        return TensorFlowTreeTrainer(tree, feeder)

    def adopt(self, native: Native, feeder: TensorFlowFeeder) -> Trainer:
        return TensorFlowNativeTrainer(native, feeder)

    def multiply(self, left: Array, right: Array) -> Array:
        with tf.device(self._device):
            return np.array(tf.matmul(left, right))

    def convolve(self, images: Array, kernel: Array) -> Array:
        with tf.device(self._device):
            return np.array(tf.nn.conv2d(images, kernel, 1, "VALID"))

    def peak_gpu_bytes(self) -> int | None:
        return int(tf.config.experimental.get_memory_info(self._device)["peak"])

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, tf.errors.ResourceExhaustedError)


def _initialise(setup: Setup) -> str:
    """Settings that TensorFlow takes only once, before its first operation."""
    tf.config.threading.set_intra_op_parallelism_threads(setup.threads)
    # Left alone, this second pool takes every core of the machine, whatever the limit.
    tf.config.threading.set_inter_op_parallelism_threads(setup.threads)
    if setup.device == "cpu":
        tf.config.set_visible_devices([], "GPU")
        return "CPU:0"
    gpu = tf.config.list_physical_devices("GPU")[setup.device_id]
    capability = tf.config.experimental.get_device_details(gpu).get("compute_capability")
    if capability and tf.test.is_built_with_cuda():
        setup.check_capability(capability[0])
    tf.config.set_visible_devices([gpu], "GPU")
    # Taking the whole card at start-up would leave no room for a second worker's turn.
    tf.config.experimental.set_memory_growth(gpu, True)
    return "GPU:0"


RUNTIME = TensorFlowRuntime()
