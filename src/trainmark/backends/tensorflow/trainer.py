"""The TensorFlow training step, as a `tf.function` in a plain loop."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.util import _pywrap_util_port

from trainmark.backends.base import LoopTrainer, Observed, Setup
from trainmark.backends.tensorflow.network import Network
from trainmark.backends.tensorflow.optimizers import CountingLossScale, make_optimizer
from trainmark.data.batches import Batch
from trainmark.models.weights import Array, Weights


class TensorFlowTrainer(LoopTrainer):
    def __init__(self, setup: Setup, device: str) -> None:
        super().__init__()
        self._setup, self._device = setup, device
        self._traces = 0
        self._network = Network(setup)
        self._model = self._make_model()
        self._optimizer = make_optimizer(setup)
        self._optimizer.build(self._model.trainable_variables)
        # Optimizer slots start at zero, so only the scalars are worth keeping.
        self._initial_scalars = [(v, v.numpy()) for v in self._optimizer.variables if not v.ndim]
        self._step = tf.function(self._traced_step, jit_compile=setup.compiled, autograph=False)
        self._predict = tf.function(lambda inputs: self._model(inputs, training=False))

    def reset(self, weights: Weights) -> None:
        self._network.load(weights)
        for variable in self._optimizer.variables:
            variable.assign(tf.zeros(variable.shape, variable.dtype))
        for variable, value in self._initial_scalars:
            variable.assign(value)

    def place(self, batch: Batch) -> tuple[Any, Any]:
        inputs = batch.inputs.astype(self._setup.weight_dtype, copy=False)
        # int64, because TensorFlow keeps int32 tensors on the host.
        labels = batch.labels.astype(np.int64)
        with tf.device(self._device):
            return tf.identity(inputs), tf.identity(labels)

    def step(self, inputs: Any, labels: Any) -> Any:
        return self._step(inputs, labels)

    def wait(self) -> None:
        # On the CPU, a function has finished when its call returns.
        if self._setup.device == "gpu":
            tf.test.experimental.sync_devices()

    def predict(self, inputs: Array) -> Array:
        dtype = self._setup.weight_dtype
        return np.array(tf.cast(self._predict(inputs.astype(dtype, copy=False)), dtype))

    def weights(self) -> Weights:
        return self._network.export()

    def observe(self) -> Observed:
        variables = self._model.trainable_variables
        return Observed(
            devices=frozenset(
                tf.DeviceSpec.from_string(variable.value.device).device_type.lower()
                for variable in variables
            ),
            compute_dtype=self._logits_dtype,
            compiler="xla" if self._traced_for_xla else None,
            threads=tf.config.threading.get_intra_op_parallelism_threads(),
            parameters=sum(math.prod(variable.shape) for variable in variables),
            settings={
                "compiled_parts": "forward, loss, backward, update"
                if self._traced_for_xla
                else None,
                "channels_last": True,
                "fused_batch_norm": self._network.fuses_norms,
                "onednn": bool(_pywrap_util_port.IsMklEnabled()),
                "inter_op_threads": tf.config.threading.get_inter_op_parallelism_threads(),
                "tf32_allowed": tf.config.experimental.tensor_float_32_execution_enabled(),
            },
        )

    def compilations(self) -> int:
        return self._traces

    def skipped_updates(self) -> int:
        scaled = isinstance(self._optimizer, CountingLossScale)
        return int(self._optimizer.skipped.numpy()) if scaled else 0

    def _make_model(self) -> Any:
        return keras.Model(self._network.inputs, self._network.logits)

    def _traced_step(self, inputs: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = self._traced_loss(labels, self._model(inputs, training=True))
            scaled = self._optimizer.scale_loss(loss)
        variables = self._model.trainable_variables
        self._optimizer.apply(tape.gradient(scaled, variables), variables)
        return loss

    def _traced_loss(self, labels: Any, logits: Any) -> Any:
        """The loss. Every trace of a step passes here, so it also notes how it is being traced."""
        self._traces += 1
        self._logits_dtype: str = logits.dtype.name
        self._traced_for_xla: bool = tf.__internal__.get_enclosing_xla_context() is not None
        wide = tf.cast(logits, self._setup.weight_dtype)
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, wide))
