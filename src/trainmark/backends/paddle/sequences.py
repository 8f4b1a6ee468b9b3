"""Which axis of a batch a Paddle model's recurrent layers take for the samples."""

import contextlib
from typing import Any

import paddle

from trainmark.data.batches import map_arrays
from trainmark.models.own import Native


def is_time_major(native: Native, batch: Any, samples: int) -> bool:
    """Whether the first such layer is given that many. The model is of no more use afterwards."""
    layers = [
        each
        for each in native.model.sublayers(include_self=True)
        if hasattr(each, "time_major") or isinstance(each, paddle.nn.RNNCellBase)
    ]
    if not layers:
        return False
    seen: list[int] = []

    def note(layer: Any, inputs: Any) -> None:
        seen.append(inputs[0].shape[int(getattr(layer, "time_major", False))])
        raise InterruptedError

    for layer in layers:
        layer.register_forward_pre_hook(note)
    with contextlib.suppress(Exception), paddle.no_grad():
        native.run(map_arrays(paddle.to_tensor, batch))
    return seen[0] == samples if seen else bool(getattr(layers[0], "time_major", False))
