"""A user's own `torch.nn.Module`."""

import contextlib
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from trainmark.backends.base import Observed
from trainmark.backends.layer_types import narrowest
from trainmark.backends.torch.feeder import TorchFeeder
from trainmark.backends.torch.layer_watch import LayerWatch
from trainmark.backends.torch.strategy import TorchStrategy
from trainmark.backends.torch.trainer import TorchTrainer
from trainmark.models.own import Native
from trainmark.models.weights import LazyWeights, Weights


class TorchNativeTrainer(TorchTrainer):
    def __init__(self, native: Native, feeder: TorchFeeder, strategy: TorchStrategy) -> None:
        # Its layout stays the user's: channels-last would break code that calls `view`.
        super().__init__(native.model.to(feeder.device).train(), feeder, strategy)
        self._start_optimizer(native.optimizer)
        self._own_step = None
        if native.step:
            model = strategy.wrap_model(self._module, self.setup)
            self._plain = partial(native.step, model, self._optimizer)
            self._own_step, self._compiled_parts = self._compiler(self._plain), "the user's step"
        else:
            assert native.loss
            self._plain = partial(native.loss, self._module)
            self._forward = strategy.wrap_loss(
                self._module, self._compiler(self._plain), self.setup, may_skip_weights=True
            )

    def step(self, batch: Any) -> torch.Tensor:
        if not self._own_step:
            return super().step(batch)
        with self._autocast():
            return torch.as_tensor(self._own_step(batch)).detach()

    def weights(self) -> Weights:
        named = dict(self._module.named_parameters())
        return LazyWeights(named, lambda name: named[name].detach().float().cpu().numpy().copy())

    def observe(self) -> Observed:
        seen: set[str] = set()

        def note(_module: Any, _inputs: Any, output: Any) -> None:
            output = output[0] if isinstance(output, tuple) else output
            seen.add(str(getattr(output, "dtype", "")).removeprefix("torch."))

        # One more pass, uncompiled, since hooks inside a compiled one would change it.
        hook = torch.nn.modules.module.register_module_forward_hook(note)
        # Nothing is saved for a backward pass, unless the code makes one, to spare the peak memory.
        with hook, self._autocast(), contextlib.ExitStack() as stack:
            if self.setup.compiled:
                # For the parts that the user has compiled.
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            if self.setup.compiled and not self._own_step:
                stack.enter_context(torch.no_grad())
            with LayerWatch(self.setup) as watch:
                self._plain(self._last_batch)
        observed = self._observed(narrowest(seen | {dtype for _, dtype in watch.types}), watch)
        scripted = any(isinstance(each, torch.jit.ScriptModule) for each in self._module.modules())
        if scripted and self.setup.mixed:
            unseen = "TorchScript hides the types of its layers, so they were not read back"
            return replace(observed, warnings=(unseen,))
        return observed
