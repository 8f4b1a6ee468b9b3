"""What `verify`, `list` and `doctor` print for a person."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.experiments.doctor import Diagnosis
from trainmark.experiments.verify import Verification
from trainmark.models.layers import Shape
from trainmark.reporting import formatting
from trainmark.reporting.console import make_table, print_table
from trainmark.reporting.formatting import MISSING
from trainmark.sensors.inventory import VENDOR_NAMES, VendorGpus

_FLOAT32_CHECKS = {
    "fp32 loss": "float32 first loss",
    "fp32 gradients": "float32 gradients",
    "fp32 update": "float32 update",
}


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


def print_verifications(console: Console, verifications: Sequence[Verification]) -> None:
    table = make_table(["Model", "Framework"], ["float64", *_FLOAT32_CHECKS, "Result"])
    for row in verifications:
        errors = {check.name: check.error for check in row.checks}
        shown = [row.max_relative_error, *(errors.get(name) for name in _FLOAT32_CHECKS.values())]
        table.add_row(
            row.model,
            _variant(row),
            *(MISSING if error is None else f"{error:.0e}" for error in shown),
            Text("passed", "green") if row.passed else Text("FAILED", "bold red"),
        )
    console.print("Relative errors against the float64 NumPy reference")
    print_table(console, table)
    if any(row.passed and row.max_relative_error is None for row in verifications):
        console.print(
            "No reference can follow asynchronous updates. Those rows show that the loss fell, "
            "and that the servers applied every update.",
            soft_wrap=True,
        )
    for row in verifications:
        if row.reason:
            note = Text.assemble((f"{row.model} {_variant(row)}: ", "red"), row.reason)
            console.print(note, soft_wrap=True)


def _variant(row: Verification) -> str:
    marks = {
        "gpu": row.device == "gpu",
        "compiled": row.compile == "on" and not FRAMEWORKS[row.framework].always_compiles,
        str(row.layout): row.layout is not None,
        "fit": row.mode == "fit",
        f"{row.nodes} hosts": row.nodes > 1,
        f"{row.devices} devices": row.devices > 1,
        row.strategy: row.strategy != "allreduce",
    }
    return " ".join([row.framework, *(word for word, applies in marks.items() if applies)])


def print_models(console: Console, models: Sequence[ListedModel]) -> None:
    table = make_table(["Model", "Description"], ["Input", "Parameters", "CPU/GPU batch"])
    for model in models:
        table.add_row(
            model.name,
            model.summary,
            "x".join(map(str, model.input_shape))
            if model.task == "images"
            else f"{model.input_shape[-1]} words",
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


def print_diagnosis(console: Console, diagnosis: Diagnosis) -> None:
    cores = formatting.plural(diagnosis.cpus, "usable core")
    console.print(f"CPU: {diagnosis.cpu}, {cores}, {formatting.size(diagnosis.memory_bytes)}")
    console.print(f"GPU driver: {'found' if diagnosis.gpu_driver else 'none'}")
    for gpus in diagnosis.gpus:
        console.print(_describe_gpus(gpus), soft_wrap=True)
    sensors = [name for name, available in diagnosis.sensors.items() if available]
    console.print(f"Sensors: {', '.join(sensors)}\n")
    table = make_table(["Framework", "Version", "Build", "Devices", "Python"], [])
    for state in diagnosis.frameworks:
        devices = ", ".join(["cpu", *state.gpus]) if state.version else MISSING
        version = Text(state.version) if state.version else Text("unavailable", "red")
        table.add_row(state.name, version, state.build or MISSING, devices, state.python)
    print_table(console, table)
    problems = [state.problem for state in diagnosis.frameworks if state.problem]
    console.print()
    for line in [*problems, *diagnosis.advice] or ["Nothing to fix."]:
        console.print(line, soft_wrap=True)


def _describe_gpus(gpus: VendorGpus) -> str:
    facts = [f"{count} x {name}" for name, count in Counter(gpus.cards).items()] or ["none listed"]
    facts += [f"driver {gpus.driver_version}"] if gpus.driver_version else []
    facts += [f"up to CUDA {gpus.cuda[0]}.{gpus.cuda[1]}"] if gpus.cuda else []
    return f"{VENDOR_NAMES[gpus.vendor]} GPUs: {', '.join(facts)}"
