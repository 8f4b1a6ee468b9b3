"""trainmark's power and memory, against a witness outside it: `nvidia-smi`, or on a CPU `/proc`."""

import contextlib
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from racing import warm_repeat

from gpu.machine import Machine
from gpu.outcomes import Outcome
from trainmark.schema.record import Record

_SECONDS, _PERIOD_SECONDS = 4, 0.1
_POWER_TOLERANCE, _MEMORY_TOLERANCE = 0.15, 0.05


class Sample(NamedTuple):
    """None where there is no such figure."""

    watts: float | None
    mebibytes: float | None


def check_sensors(machine: Machine) -> Iterator[Outcome]:
    if machine.on_gpu and not shutil.which("nvidia-smi"):
        yield Outcome("skipped", "there is no nvidia-smi")
        return
    framework = next(iter(machine.environments))
    options = machine.options(framework) | {"batch_size": 1024 if machine.on_gpu else 32}
    with warm_repeat("resnet20", **options) as (repeat, session), ThreadPoolExecutor(1) as pool:
        (worker,) = session.identities
        if machine.on_gpu and not worker.gpus:
            yield Outcome("failed", "the driver did not identify the worker's GPU")
            return
        repeat.start_sensors()
        training = pool.submit(repeat.train, repeat.steps_lasting(_SECONDS))
        samples = _watch(
            lambda: ask_nvidia_smi(worker.gpus[0].pci) if worker.gpus else _ask_proc(worker.pid),
            training.done,
        )
        training.result()
        repeat.read_sensors()
        repeat.conclude()
    yield compare(repeat.record, samples)


def ask_nvidia_smi(pci: str) -> Sample:
    query = ["--query-gpu=power.draw,memory.used", "--format=csv,noheader,nounits"]
    said = subprocess.run(
        ["nvidia-smi", f"--id={pci}", *query], capture_output=True, text=True, check=True
    )
    return Sample(*map(_number, said.stdout.split(",")))


def compare(record: Record, samples: list[Sample]) -> Outcome:
    (host,) = record.sensors
    watts = [each.watts for each in samples if each.watts]
    held = max((each.mebibytes for each in samples if each.mebibytes), default=None)
    if not host.gpus:
        witness = "/proc"
        figures = [("memory", _mebibytes(host.peak_resident_bytes), held, "MiB", _MEMORY_TOLERANCE)]
    else:
        witness, gpu = "nvidia-smi", host.gpus[0]
        own, theirs = gpu.joules and gpu.joules / host.seconds, watts and statistics.median(watts)
        figures = [
            ("power", own, theirs, "W", _POWER_TOLERANCE),
            ("memory", _mebibytes(gpu.peak_used_bytes), held, "MiB", _MEMORY_TOLERANCE),
        ]
    parts, verdicts = [], []
    for name, own, theirs, unit, tolerance in figures:
        if not theirs:
            parts.append(f"{witness} gives no {name}")
            continue
        verdicts.append(bool(own) and abs(own / theirs - 1) <= tolerance)
        shown = f"{own:,.0f} {unit}" if own else "missing"
        parts.append(f"{name} {shown}, and {theirs:,.0f} by {witness} (limit {tolerance:.0%})")
    if record.case.device == "gpu":
        allocated = _mebibytes(record.memory.peak_device_bytes)
        parts.append(f"the allocator's peak is {allocated or 0:,.0f} MiB")
        if not (host.gpus and allocated and allocated <= (held or allocated)):
            verdicts.append(False)
    return Outcome(
        "skipped" if not verdicts else "ok" if all(verdicts) else "failed", "; ".join(parts)
    )


def _watch(ask: Callable[[], Sample], has_ended: Callable[[], bool]) -> list[Sample]:
    samples = [ask()]
    while not has_ended():
        samples.append(ask())
        time.sleep(_PERIOD_SECONDS)
    return samples


def _ask_proc(pid: int) -> Sample:
    kibibytes = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return Sample(None, int(kibibytes) / 1024)


def _number(text: str) -> float | None:
    with contextlib.suppress(ValueError):  # "[N/A]"
        return float(text)
    return None


def _mebibytes(size: int | None) -> float | None:
    return size and size / 2**20
