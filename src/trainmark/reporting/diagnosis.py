"""What `doctor` says."""

from collections import Counter

from rich.console import Console
from rich.text import Text

from trainmark.experiments.doctor import Diagnosis
from trainmark.reporting import formatting
from trainmark.reporting.console import make_table, print_table
from trainmark.reporting.formatting import MISSING
from trainmark.sensors.inventory import VENDOR_NAMES, VendorGpus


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
