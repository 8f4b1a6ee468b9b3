"""The cross-entropy of a tree's logits."""

from typing import Any

import paddle

from trainmark.schema.case import PADDING

_LOSS_CAP = 64
# 128 MB in float32, which still fills a card.
_CHUNK_LOGITS = 2**25


def cross_entropy(logits: Any, labels: Any, reduction: str, chunked: bool = False) -> paddle.Tensor:
    """In chunks, 16-bit logits are widened a part at a time and never all at once."""
    rows, targets = logits.flatten(0, -2), labels.flatten()
    count, classes = rows.shape
    size = max(1, _CHUNK_LOGITS // classes)
    if chunked and count > size:
        sizes = [min(size, count - start) for start in range(0, count, size)]
        losses = paddle.add_n(list(map(_summed, rows.split(sizes), targets.split(sizes))))
    else:
        losses = _summed(rows, targets)
    # Paddle's own mean counts ignored labels when `ignore_index` is negative.
    return losses if reduction == "sum" else losses / (labels != PADDING).astype(losses.dtype).sum()


def _summed(rows: Any, labels: Any) -> paddle.Tensor:
    rows = rows.astype(paddle.get_default_dtype())
    losses = paddle.nn.functional.cross_entropy(rows, labels, ignore_index=PADDING, reduction="sum")
    if rows.dtype == paddle.float64:
        losses += _beyond_the_cap(rows.detach(), labels)
    return losses


def _beyond_the_cap(rows: Any, labels: Any) -> Any:
    """On the CPU, Paddle caps a sample's loss at 64, though not its gradient."""
    if paddle.get_device() != "cpu":
        return 0
    chosen = paddle.take_along_axis(rows, labels.clip(0).unsqueeze(-1), -1).squeeze(-1)
    excess = (rows.max(-1) - chosen - _LOSS_CAP).clip(min=0)
    return (excess * (labels != PADDING).astype(rows.dtype)).sum()
