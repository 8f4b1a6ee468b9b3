"""A case's settings, as lines for a user's own JAX script."""

from collections.abc import Mapping

from trainmark.case import Case
from trainmark.record import Setting


def script_lines(case: Case, settings: Mapping[str, Setting]) -> list[str]:
    precision, dtype = settings.get("matmul_precision"), settings.get("compute_dtype")
    arguments = ", donate_argnums=0" if settings.get("donated_buffers") else ""
    if options := settings.get("compiler_options"):
        arguments += f", compiler_options={options}"
    lines = {
        f'jax.config.update("jax_default_matmul_precision", "{precision}")': True,
        f"compute_dtype = jax.numpy.{dtype}  # cast inputs and weights in each layer": dtype
        in ("bfloat16", "float16"),
        "# Scale the loss, and skip an update whose gradients overflow.": case.precision == "fp16",
        f"train_step = jax.jit(train_step{arguments})": True,
    }
    return [line for line, applies in lines.items() if applies]
