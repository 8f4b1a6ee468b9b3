"""Which axis of a batch a PyTorch model's recurrent and attention layers take for the samples."""

import contextlib
from typing import Any

import torch
from torch import nn

from trainmark.data.batches import map_arrays
from trainmark.models.own import Native

_LAYERS = (nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention)


def is_time_major(native: Native, batch: Any, samples: int) -> bool:
    """Whether the first such layer is given that many. The model is of no more use afterwards."""
    layers = [each for each in native.model.modules() if isinstance(each, _LAYERS)]
    if not layers:
        return False
    seen: list[int | None] = []

    def note(layer: Any, args: Any, kwargs: Any) -> None:
        inputs = (*args, *kwargs.values())[0]
        if isinstance(inputs, nn.utils.rnn.PackedSequence):
            seen.append(int(inputs.batch_sizes[0]))
        elif isinstance(layer, nn.RNNCellBase):
            seen.append(len(inputs) if inputs.ndim == 2 else None)
        else:
            seen.append(inputs.shape[0 if layer.batch_first else 1] if inputs.ndim == 3 else None)
        raise InterruptedError

    for layer in layers:
        layer.register_forward_pre_hook(note, with_kwargs=True)
    with contextlib.suppress(Exception), torch.no_grad():
        device = next(native.model.parameters()).device
        native.run(map_arrays(lambda array: torch.as_tensor(array, device=device), batch))
    if seen:
        return seen[0] == samples
    # The pass failed, perhaps for want of its GPU.
    return not getattr(layers[0], "batch_first", True)
