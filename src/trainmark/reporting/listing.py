"""What `list` says."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console

from trainmark.models.layers import Shape
from trainmark.reporting.console import make_table, print_table


@dataclass(frozen=True, kw_only=True)
class ListedModel:
    name: str
    summary: str
    task: str
    input_shape: Shape
    classes: int
    parameters: int
    optimizer: str
    lr: float
    cpu_batch_size: int
    gpu_batch_size: int


def print_models(console: Console, models: Sequence[ListedModel]) -> None:
    table = make_table(["Model", "Description"], ["Input", "Parameters", "CPU/GPU batch"])
    for model in models:
        table.add_row(
            model.name,
            model.summary,
            "x".join(map(str, model.input_shape))
            if model.task == "images"
            else f"{model.input_shape[-1]} tokens",
            f"{model.parameters:,}",
            f"{model.cpu_batch_size}/{model.gpu_batch_size}",
        )
    print_table(console, table)


def print_suites(console: Console, suites: dict[str, str]) -> None:
    table = make_table(["Suite", "Description"], [])
    for name, description in suites.items():
        table.add_row(name, description)
    console.print()
    print_table(console, table)
