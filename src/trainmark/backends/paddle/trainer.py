"""The PaddlePaddle training step."""

import contextlib
import ctypes
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from trainmark.backends.base import (
    INITIAL_LOSS_SCALE,
    LOSS_SCALE_GROWTH_STEPS,
    LoopTrainer,
    Observed,
    Setup,
)
from trainmark.backends.paddle.network import Network
from trainmark.data.batches import Batch
from trainmark.models.optimizers import SGD
from trainmark.models.weights import Array, Weights


class NetworkWithLoss(paddle.nn.Layer):
    def __init__(self, network: Network, dtype: str) -> None:
        super().__init__()
        self.network, self._loss_dtype = network, dtype

    def forward(self, inputs: paddle.Tensor, labels: paddle.Tensor) -> tuple[Any, Any]:
        logits = self.network(inputs)
        loss = paddle.nn.functional.cross_entropy(logits.astype(self._loss_dtype), labels)
        return loss, logits.detach()


class PaddleTrainer(LoopTrainer):
    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup
        self._network = Network(setup.network)
        self._forward: Any = NetworkWithLoss(self._network, setup.weight_dtype)
        if setup.compiled:
            self._forward = paddle.jit.to_static(self._forward, full_graph=True)
        self._autocast: Any = contextlib.nullcontext
        if setup.mixed:
            self._autocast = partial(paddle.amp.auto_cast, dtype=setup.compute_dtype)
        self._skipped = 0

    def reset(self, weights: Weights) -> None:
        self._network.load(weights)
        self._optimizer = self._make_optimizer()
        self._scaler = None
        if self._setup.precision == "fp16":
            self._scaler = paddle.amp.GradScaler(
                init_loss_scaling=self._setup.loss_scale or INITIAL_LOSS_SCALE,
                incr_every_n_steps=LOSS_SCALE_GROWTH_STEPS,
                decr_every_n_nan_or_inf=1,
                use_dynamic_loss_scaling=self._setup.loss_scale is None,
            )

    def place(self, batch: Batch) -> tuple[paddle.Tensor, paddle.Tensor]:
        return self._as_images(batch.inputs), paddle.to_tensor(batch.labels.astype(np.int64))

    def step(self, inputs: paddle.Tensor, labels: paddle.Tensor) -> paddle.Tensor:
        with self._autocast():
            loss, self._logits = self._forward(inputs, labels)
        if self._scaler is None:
            loss.backward()
            self._optimizer.step()
        else:
            self._scaler.scale(loss).backward()
            self._scaler.step(self._optimizer)
            # The scaler has no public way to tell, and has already fetched this flag itself.
            self._skipped += bool(self._scaler._cache_founf_inf)
            self._scaler.update()
        self._optimizer.clear_grad(set_to_zero=not self._setup.tuning)
        return loss.detach()

    def wait(self) -> None:
        if self._setup.device == "gpu":
            paddle.device.synchronize()

    def predict(self, inputs: Array) -> Array:
        self._network.eval()
        with paddle.no_grad(), self._autocast():
            logits = self._network(self._as_images(inputs))
        self._network.train()
        return np.array(logits.astype(self._setup.weight_dtype).numpy())

    def weights(self) -> Weights:
        return self._network.export()

    def observe(self) -> Observed:
        parameters = self._trainable()
        compiler = "to_static with CINN" if paddle.is_compiled_with_cinn() else "to_static"
        compiled = self.compilations() > 0
        return Observed(
            devices=frozenset(
                "gpu" if tensor.place.is_gpu_place() else "cpu"
                for tensor in (*parameters, self._logits)
            ),
            compute_dtype=str(self._logits.dtype).rpartition(".")[2].lower(),
            compiler=compiler if compiled else None,
            threads=_openmp_threads(),
            parameters=sum(int(tensor.size) for tensor in parameters),
            settings={
                "compiled_parts": "forward, loss, backward" if compiled else None,
                "channels_last": False,
                "frees_gradients": self._setup.tuning,
            },
        )

    def compilations(self) -> int:
        return int(self._forward.forward.get_traced_count()) if self._setup.compiled else 0

    def skipped_updates(self) -> int:
        return self._skipped

    def _trainable(self) -> list[Any]:
        return [tensor for tensor in self._network.parameters() if not tensor.stop_gradient]

    def _make_optimizer(self) -> Any:
        spec, parameters = self._setup.optimizer, self._trainable()
        if isinstance(spec, SGD):
            if spec.momentum:
                return paddle.optimizer.Momentum(spec.lr, spec.momentum, parameters=parameters)
            return paddle.optimizer.SGD(spec.lr, parameters=parameters)
        arguments = (spec.lr, spec.beta1, spec.beta2, spec.epsilon)
        if spec.decay:
            return paddle.optimizer.AdamW(
                *arguments, parameters=parameters, weight_decay=spec.decay
            )
        return paddle.optimizer.Adam(*arguments, parameters=parameters)

    def _as_images(self, inputs: Array) -> paddle.Tensor:
        channels_first = inputs.transpose(0, 3, 1, 2)
        return paddle.to_tensor(np.ascontiguousarray(channels_first, self._setup.weight_dtype))


def _openmp_threads() -> int | None:
    """Paddle can set its thread count but not report it, so ask the OpenMP library it ships."""
    try:
        library = Path(paddle.__file__).parent / "libs" / "libiomp5.so"
        return int(ctypes.CDLL(str(library), os.RTLD_NOLOAD).omp_get_max_threads())
    except OSError:
        return None
