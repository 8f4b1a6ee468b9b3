"""Reads from a traced step what each of its layers computes in."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, get_args

import jax
import jax.numpy as jnp

from trainmark.backends.layer_types import LayerKind

TF32 = "tf32"
_MARK = "trainmark_"
_MARKED: dict[str, LayerKind] = {_MARK + kind: kind for kind in get_args(LayerKind)}
# The format that a dot algorithm rounds to. Those of several passes, such as "_X6", regain bits.
_ALGORITHM = re.compile(r"(BF16|F16|TF32)_\1_B?F\d+")
_FORMATS = {"BF16": "bfloat16", "F16": "float16", "TF32": TF32}
_PRIMITIVES: dict[str, LayerKind] = {
    "dot_general": "dense",
    "ragged_dot_general": "dense",
    "conv_general_dilated": "convolution",
    "dot_product_attention_fwd_wrapper": "attention",
    "dot_product_attention_fp8_fwd_wrapper": "attention",
    "rnn_fwd": "recurrent",
}
# What a value inside a scan depends on: the last turn's "state", this turn's "slice", or neither.
_Origin = frozenset[str]
_NEITHER: _Origin = frozenset()


@dataclass(frozen=True)
class Product:
    kind: LayerKind
    dtype: str
    by_cudnn_attention: bool
    # Otherwise it belongs to the backward pass or the optimizer.
    in_forward_pass: bool


@dataclass(frozen=True)
class _Operation:
    equation: Any
    # The named scopes and transformations around it, outermost first.
    scopes: tuple[str, ...]
    origins: tuple[_Origin, ...]

    @property
    def name(self) -> str:
        return str(self.equation.primitive.name)

    @property
    def result_size(self) -> int:
        return int(self.equation.outvars[0].aval.size)

    @property
    def is_batched_product(self) -> bool:
        return self.name == "dot_general" and bool(self.equation.params["dimension_numbers"][1][0])


def layer_scope(kind: LayerKind | None) -> AbstractContextManager[Any]:
    """Marks the operations that are traced inside it, and their derivatives."""
    return jax.named_scope(_MARK + kind) if kind else nullcontext()


def products(jaxpr: Any, has_tf32: bool) -> list[Product]:
    operations = list(_walk(jaxpr, (), {}))
    exponentiated = {each.result_size for each in operations if each.name == "exp"}
    scores = exponentiated & {each.result_size for each in operations if each.is_batched_product}
    return [
        Product(
            _kind(each, scores),
            dtype,
            by_cudnn_attention=_PRIMITIVES[each.name] == "attention",
            in_forward_pass="jvp" in each.scopes and "transpose" not in each.scopes,
        )
        for each in operations
        if each.name in _PRIMITIVES and (dtype := _dtype(each.equation, has_tf32))
    ]


def attention_kernel(found: list[Product]) -> str | None:
    kernels = {"cudnn" if p.by_cudnn_attention else "xla" for p in found if p.kind == "attention"}
    return ", ".join(sorted(kernels)) or None


def _kind(operation: _Operation, score_sizes: set[int]) -> LayerKind:
    for scope in reversed(operation.scopes):
        if scope in _MARKED:
            return _MARKED[scope]
    # A user's model has no marks, so go by what the product does.
    if operation.name != "dot_general":
        return _PRIMITIVES[operation.name]
    sizes = {operation.result_size, *(each.aval.size for each in operation.equation.invars)}
    if operation.is_batched_product and sizes & score_sizes:
        return "attention"
    # The same weights at every turn. A scan over stacked layers has other weights at each.
    recurs = _NEITHER in operation.origins and any("state" in each for each in operation.origins)
    return "recurrent" if recurs else "dense"


def _dtype(equation: Any, has_tf32: bool) -> str | None:
    """None for a product of integers."""
    operands = [each.aval.dtype for each in equation.invars[:2]]
    floats = [dtype for dtype in operands if jnp.issubdtype(dtype, jnp.floating)]
    if not floats:
        return None
    dtype = str(max(floats, key=lambda each: each.itemsize))
    if "cudnn_allow_tf32" in equation.params:
        return TF32 if has_tf32 and equation.params["cudnn_allow_tf32"] else dtype
    precision = equation.params.get("precision")
    names = {getattr(each, "name", "") for each in jax.tree.leaves(precision)} or {"DEFAULT"}
    if algorithm := _ALGORITHM.fullmatch(min(names)):
        return _FORMATS[algorithm[1]]
    return TF32 if dtype == "float32" and has_tf32 and names & {"DEFAULT", "HIGH"} else dtype


def _walk(
    jaxpr: Any, scopes: tuple[str, ...], given: Mapping[int, _Origin]
) -> Iterator[_Operation]:
    """Inner programs too. Values are known by `id`, since literals have no hash."""
    known = dict(given)
    for equation in jaxpr.eqns:
        path = (*scopes, *(each.name for each in equation.source_info.name_stack.stack))
        origins = tuple(known.get(id(each), _NEITHER) for each in equation.invars)
        known |= dict.fromkeys(map(id, equation.outvars), _NEITHER.union(*origins))
        yield _Operation(equation, path, origins)
        for inner in inner_programs(equation):
            passed = (
                _scan_origins(equation, inner) if equation.primitive.name == "scan" else origins
            )
            inputs = zip(map(id, reversed(inner.invars)), reversed(passed), strict=False)
            yield from _walk(inner, path, dict(inputs))


def inner_programs(equation: Any) -> Iterator[Any]:
    for value in equation.params.values():
        for each in value if isinstance(value, tuple | list) else (value,):
            if hasattr(each, "eqns"):
                yield getattr(each, "jaxpr", each)


def _scan_origins(scan: Any, body: Any) -> tuple[_Origin, ...]:
    """Its inputs are constants, state and stacks. JAX's releases count them in different ways."""

    def unstacked(outer: list[Any], inner: list[Any]) -> int:
        return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))

    whole, state = unstacked(scan.invars, body.invars), unstacked(scan.outvars, body.outvars)
    return (
        *[_NEITHER] * (whole - state),
        *[frozenset({"state"})] * state,
        *[frozenset({"slice"})] * (len(body.invars) - whole),
    )
