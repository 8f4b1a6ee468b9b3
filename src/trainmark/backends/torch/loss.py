"""Cross-entropy in the weights' type, whatever that of the logits."""

from typing import Any

import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from trainmark.backends.setup import Setup
from trainmark.schema.case import PADDING

# 128 MiB in float32: enough work for a GPU to hide the launches.
_CHUNK_LOGITS = 2**25


def cross_entropy(setup: Setup, logits: Any, labels: Any, reduction: str) -> torch.Tensor:
    rows, labels = logits.flatten(0, -2), labels.flatten()
    dtype = getattr(torch, setup.weight_dtype)

    def of(rows: Any, labels: Any, reduction: str) -> torch.Tensor:
        return functional.cross_entropy(
            rows.to(dtype), labels, ignore_index=PADDING, reduction=reduction
        )

    # The compiler fuses the widening away by itself.
    if setup.compiled or not (setup.tuning and setup.mixed and rows.numel() > _CHUNK_LOGITS):
        return of(rows, labels, reduction)
    # Each chunk is widened again for its gradient, so that only the 16-bit logits are kept.
    size = max(1, _CHUNK_LOGITS // rows.shape[1])
    total = sum(
        checkpoint(of, *chunk, "sum", use_reentrant=False, preserve_rng_state=False)
        for chunk in zip(rows.split(size), labels.split(size), strict=True)
    )
    return total if reduction == "sum" else total / (labels != PADDING).sum()
