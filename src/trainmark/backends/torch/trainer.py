"""The PyTorch training step."""

import contextlib
from functools import partial
from typing import Any

import torch
from torch._dynamo.utils import counters
from torch.nn import functional

from trainmark.backends.base import (
    INITIAL_LOSS_SCALE,
    LOSS_SCALE_GROWTH_STEPS,
    LoopTrainer,
    Observed,
    Setup,
)
from trainmark.backends.torch.network import Network
from trainmark.data.batches import Batch
from trainmark.models.optimizers import SGD
from trainmark.models.weights import Array, Weights


class TorchTrainer(LoopTrainer):
    def __init__(self, setup: Setup, device: torch.device) -> None:
        super().__init__()
        self._setup, self._device = setup, device
        self._dtype = getattr(torch, setup.weight_dtype)
        self._layout = torch.channels_last if setup.tuning else torch.contiguous_format
        self._network = Network(setup.network)
        self._network.to(device, self._dtype, memory_format=self._layout)
        self._autocast: Any = contextlib.nullcontext
        if setup.mixed:
            self._autocast = partial(
                torch.autocast, device.type, getattr(torch, setup.compute_dtype)
            )
        self._forward = torch.compile(self._loss, fullgraph=True) if setup.compiled else self._loss
        self._graphs_before = counters["stats"]["unique_graphs"]
        self._one = torch.ones((), device=device)
        self._skipped = torch.zeros((), dtype=torch.int64, device=device)

    def reset(self, weights: Weights) -> None:
        self._network.load(weights)
        self._optimizer = self._make_optimizer()
        self._scaler = None
        if self._setup.precision == "fp16":
            self._scaler = torch.amp.GradScaler(
                self._device.type,
                init_scale=self._setup.loss_scale or INITIAL_LOSS_SCALE,
                growth_interval=LOSS_SCALE_GROWTH_STEPS,
            )

    def place(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        inputs = self._to_device(batch.inputs)
        return self._as_images(inputs), self._to_device(batch.labels).long()

    def step(self, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        self._optimizer.zero_grad()
        with self._autocast():
            loss, self._logits = self._forward(inputs, labels)
        if self._scaler is None:
            loss.backward()
            self._optimizer.step()
        else:
            self._scaled_update(self._scaler, loss)
        return loss.detach()

    def wait(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)

    def predict(self, inputs: Array) -> Array:
        self._network.eval()
        with torch.no_grad(), self._autocast():
            logits = self._network(self._as_images(self._to_device(inputs)))
        self._network.train()
        values: Array = logits.to(self._dtype).cpu().numpy()
        return values

    def weights(self) -> Weights:
        return self._network.export()

    def observe(self) -> Observed:
        parameters = list(self._network.parameters())
        kernels = [parameter for parameter in parameters if parameter.ndim == 4]
        compiled = self.compilations() > self._graphs_before
        return Observed(
            devices=frozenset(
                "gpu" if tensor.is_cuda else tensor.device.type
                for tensor in (*parameters, self._logits)
            ),
            compute_dtype=str(self._logits.dtype).removeprefix("torch."),
            compiler="inductor" if compiled else None,
            threads=torch.get_num_threads(),
            parameters=sum(tensor.numel() for tensor in parameters if tensor.requires_grad),
            settings={
                "compiled_parts": "forward, loss, backward" if compiled else None,
                "channels_last": bool(kernels)
                and all(k.is_contiguous(memory_format=torch.channels_last) for k in kernels),
                "fused_optimizer": bool(self._optimizer.defaults["fused"]),
                "cudnn_autotune": torch.backends.cudnn.benchmark,
                "matmul_precision": torch.get_float32_matmul_precision(),
                "cudnn_tf32": torch.backends.cudnn.allow_tf32,
            },
        )

    def compilations(self) -> int:
        return int(counters["stats"]["unique_graphs"])

    def skipped_updates(self) -> int:
        return int(self._skipped)

    def _loss(self, inputs: torch.Tensor, labels: torch.Tensor) -> tuple[Any, Any]:
        logits = self._network(inputs)
        return functional.cross_entropy(logits.to(self._dtype), labels), logits.detach()

    def _scaled_update(self, scaler: Any, loss: torch.Tensor) -> None:
        # A scale that falls marks a skipped update. `get_scale` would wait for the device.
        scale_before = scaler.scale(self._one)
        scaler.scale(loss).backward()
        scaler.step(self._optimizer)
        scaler.update()
        self._skipped += scaler.scale(self._one) < scale_before
        if self._setup.loss_scale:
            scaler.update(self._setup.loss_scale)

    def _make_optimizer(self) -> Any:
        spec, parameters = self._setup.optimizer, list(self._network.parameters())
        fused = True if self._setup.tuning else None
        if not isinstance(spec, SGD):
            kind = torch.optim.AdamW if spec.decay else torch.optim.Adam
            betas = (spec.beta1, spec.beta2)
            return kind(parameters, spec.lr, betas, spec.epsilon, spec.decay, fused=fused)
        optimizer = torch.optim.SGD(parameters, spec.lr, spec.momentum, fused=fused)
        if spec.momentum:
            # Fused SGD leaves its buffers uninitialised if loss scaling skips its first update.
            for parameter in parameters:
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return optimizer

    def _to_device(self, values: Array) -> torch.Tensor:
        tensor = torch.from_numpy(values)
        if self._device.type == "cuda" and self._setup.tuning:
            return tensor.pin_memory().to(self._device, non_blocking=True)
        return tensor.to(self._device)

    def _as_images(self, inputs: torch.Tensor) -> torch.Tensor:
        images = inputs.permute(0, 3, 1, 2).to(self._dtype)
        if self._setup.tuning:
            return images
        # `contiguous` would leave a one-channel image with channels-last strides.
        return images.clone(memory_format=torch.contiguous_format)
