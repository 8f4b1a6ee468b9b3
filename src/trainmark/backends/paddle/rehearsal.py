"""A trial step of a user's model on every replica, which shows if `DataParallel` can serve it."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import paddle
from paddle import distributed

from trainmark.backends.native import PassesOn

_BACKWARD = paddle.Tensor.backward
_OUTSIDE = "the optimizer has weights that are not in the model"
_BYPASS = "the step uses weights outside the model's forward()"
_REENTRANT = "the model has a reentrant recompute"
_FREEZING = "the step freezes and unfreezes weights"
_OBSTACLES = (_OUTSIDE, _REENTRANT, _BYPASS, _FREEZING)


class StandIn(PassesOn, paddle.nn.Layer):
    """Has what a step may expect of `DataParallel`, and exchanges nothing."""

    _WRAPPED = "_layers"

    def __init__(self, model: paddle.nn.Layer) -> None:
        super().__init__()
        self._layers = model

    def forward(self, *arguments: Any, **options: Any) -> Any:
        return self._layers(*arguments, **options)

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


@contextlib.contextmanager
def after_backward(work: Callable[[], None]) -> Iterator[None]:
    """After every call of `backward`, since a user's step makes its own."""
    plain = paddle.Tensor.backward

    def backward(*arguments: Any, **options: Any) -> None:
        plain(*arguments, **options)
        work()

    paddle.Tensor.backward = backward
    try:
        yield
    finally:
        paddle.Tensor.backward = plain


def averaging(weights: Callable[[], list[Any]]) -> contextlib.AbstractContextManager[None]:
    return after_backward(lambda: _average(weights()))


def rehearse(
    model: paddle.nn.Layer, weights: Callable[[], list[Any]], step: Callable[[Any], Any]
) -> tuple[str | None, bool]:
    """Why `DataParallel` would fail or leave gradients out, and whether `backward` was called.

    The step's gradients are averaged, so that the replicas' optimizers stay alike.
    """
    found, plain = set(), paddle.autograd.backward
    # The ids of the weights that were trainable in each backward pass.
    passes: list[set[int]] = []
    is_inside = awaits_backward = False

    class Watched(StandIn):
        def __getattr__(self, name: str) -> Any:
            part = super().__getattr__(name)
            # Paddle's graph does not tell which weights a loss has used.
            if part is not model and isinstance(part, paddle.nn.Layer | paddle.Tensor):
                note_layer()
            return part

    def enter(*_: Any) -> None:
        nonlocal is_inside, awaits_backward
        is_inside = awaits_backward = True

    def leave(*_: Any) -> None:
        nonlocal is_inside
        is_inside = False

    def note_layer(*_: Any) -> None:
        if not is_inside and paddle.is_grad_enabled():
            found.add(_BYPASS)

    def backward(*arguments: Any, **options: Any) -> None:
        nonlocal is_inside, awaits_backward
        if not awaits_backward:
            found.add(_BYPASS)
        # A recompute runs layers here too.
        is_inside = True
        _BACKWARD(*arguments, **options)
        is_inside = awaits_backward = False
        passes.append(set(map(id, weights())))

    def nested_backward(*arguments: Any, **options: Any) -> None:
        found.add(_REENTRANT)
        plain(*arguments, **options)

    stand_in = Watched(model)
    _broadcast([*model.parameters(), *weights()])
    with contextlib.ExitStack() as undo:
        undo.callback(stand_in.register_forward_pre_hook(enter).remove)
        undo.callback(stand_in.register_forward_post_hook(leave).remove)
        for layer in model.sublayers(include_self=True):
            if layer.parameters():
                undo.callback(layer.register_forward_pre_hook(note_layer).remove)
        undo.enter_context(mock.patch.object(paddle.autograd, "backward", nested_backward))
        undo.enter_context(mock.patch.object(paddle.Tensor, "backward", backward))
        undo.enter_context(averaging(weights))
        step(stand_in)
    # Again, for the weights that the step has made.
    _broadcast([*model.parameters(), *weights()])
    if set(map(id, weights())) - set(map(id, model.parameters())):
        found.add(_OUTSIDE)
    if any(each != set(map(id, weights())) for each in passes):
        found.add(_FREEZING)
    met = _on_any_replica([each in found for each in _OBSTACLES])
    return next(itertools.compress(_OBSTACLES, met), None), bool(passes)


def _on_any_replica(flags: list[bool]) -> list[bool]:
    counts = paddle.to_tensor(flags).astype("float32")
    distributed.all_reduce(counts)
    return [each > 0 for each in counts.tolist()]


def _average(weights: list[Any]) -> None:
    """Averaging again what an earlier pass has left does not change it."""
    gradients = [each.grad for each in weights]
    is_sparse = [each is not None and each.is_selected_rows() for each in gradients]
    flags = _on_any_replica([*(each is not None for each in gradients), *is_sparse])
    sparse = set(map(id, itertools.compress(weights, flags[len(weights) :])))
    by_type: dict[Any, list[Any]] = {}
    for weight in itertools.compress(weights, flags):
        by_type.setdefault(weight.dtype, []).append(weight)
    for alike in by_type.values():
        with paddle.no_grad():
            flat = paddle.concat([_dense_gradient(each).flatten() for each in alike])
            flat /= distributed.get_world_size()
            distributed.all_reduce(flat)
        for weight, piece in zip(alike, flat.split([int(w.size) for w in alike]), strict=True):
            if id(weight) in sparse:
                _set_sparse_gradient(weight, piece.reshape(weight.shape))
            else:
                weight.grad = piece.reshape(weight.shape)


def _dense_gradient(weight: Any) -> Any:
    gradient = weight.grad
    if gradient is not None and not gradient.is_selected_rows():
        return gradient
    zeros = paddle.zeros_like(weight)
    if gradient is None:
        return zeros
    return zeros.index_add(paddle.to_tensor(gradient.rows()), 0, paddle.to_tensor(gradient.numpy()))


def _set_sparse_gradient(weight: Any, dense: Any) -> None:
    """Only a backward pass can make one."""
    weight.clear_gradient(False)
    rows = (dense != 0).any(1).nonzero().flatten()
    _BACKWARD(paddle.nn.functional.embedding(rows, weight, sparse=True), dense[rows])


@paddle.no_grad()  # type: ignore[untyped-decorator]
def _broadcast(weights: list[Any]) -> None:
    for weight in {id(each): each for each in weights}.values():
        distributed.broadcast(weight, 0)
