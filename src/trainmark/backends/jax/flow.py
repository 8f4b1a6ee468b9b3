"""Reads from a traced step which of its results depend on the batch, and on a gradient."""

from typing import Any

from trainmark.backends.jax.program import inner_programs

BATCH, GRADIENT = "batch", "gradient"
Sources = frozenset[str]
# JAX gives zeros where there is no gradient, and clipping or scaling leaves them so.
_ZERO: Sources = frozenset({"zero"})
_KEEPING_ZERO = {"broadcast_in_dim", "convert_element_type", "div", "psum", "conj", "real", "imag"}
_CALLS = {"jit", "pjit", "closed_call", "shard_map", "custom_jvp_call"}


def sources(jaxpr: Any, given: list[Sources]) -> list[Sources]:
    """Of each result, from those of each argument. In doubt, a result depends on everything."""
    known = dict(zip(map(id, jaxpr.invars), given, strict=True))

    def of(value: Any) -> Sources:
        is_zero = hasattr(value, "val") and not value.aval.shape and value.val == 0
        return _ZERO if is_zero else known.get(id(value), frozenset())

    for equation in jaxpr.eqns:
        results = _results(equation, [of(each) for each in equation.invars])
        known |= zip(map(id, equation.outvars), results, strict=True)
    return [of(each) for each in jaxpr.outvars]


def branches(jaxpr: Any) -> bool:
    """Whether one step can do less work than another."""
    return any(
        each.primitive.name in ("cond", "while") or any(map(branches, inner_programs(each)))
        for each in jaxpr.eqns
    )


def _results(equation: Any, inputs: list[Sources]) -> list[Sources]:
    name, count = equation.primitive.name, len(equation.outvars)
    if name in _CALLS and not _is_transposed(equation):
        return sources(next(inner_programs(equation)), inputs)
    if name == "select_n":
        # Loss scaling chooses between the new weights and the old by all of the gradients.
        inputs = inputs[1:]
    if (
        (name == "mul" and _ZERO in inputs)
        or (name in _KEEPING_ZERO and count == 1 and inputs[0] == _ZERO)
        or (name == "select_n" and set(inputs) == {_ZERO})
    ):
        return [_ZERO]
    own = {GRADIENT} if _has_backward_pass(equation) else set()
    return [frozenset(own.union(*inputs)) - _ZERO] * count


def _is_transposed(equation: Any) -> bool:
    return any(each.name == "transpose" for each in equation.source_info.name_stack.stack)


def _has_backward_pass(equation: Any) -> bool:
    inner = (each for program in inner_programs(equation) for each in program.eqns)
    return _is_transposed(equation) or any(map(_has_backward_pass, inner))
