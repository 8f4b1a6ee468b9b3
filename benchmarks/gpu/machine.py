"""The device, and the frameworks that can use it."""

import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu.outcomes import Outcome
from trainmark.backends.catalog import FRAMEWORKS
from trainmark.errors import CaseError
from trainmark.launch.session import probe
from trainmark.schema.record import Environment
from trainmark.sensors.cpus import usable_cpus
from trainmark.sensors.machine import cpu_name

_IMPORT_SECONDS = 120


@dataclass(frozen=True)
class Machine:
    device: str
    # Of each usable framework.
    environments: dict[str, Environment]
    pythons: dict[str, str]
    data: Path
    # Removed when the run ends.
    scratch: Path
    # When the run's time is up, on the monotonic clock.
    end: float

    @property
    def on_gpu(self) -> bool:
        return self.device == "gpu"

    @property
    def hardware(self) -> str:
        if not self.on_gpu:
            return f"{usable_cpus()} cores of {cpu_name()}"
        gpus = max((each.gpus for each in self.environments.values()), key=len, default=())
        return f"{len(gpus)} x {gpus[0]}" if gpus else "no GPU"

    def options(self, framework: str) -> dict[str, Any]:
        python = {framework: self.pythons[framework]}
        return {"framework": framework, "python": python, "device": self.device}


def survey(
    device: str, named: Mapping[str, str], data: Path, scratch: Path, end: float
) -> tuple[Machine, dict[str, Outcome]]:
    """With a row for each framework."""
    pythons = {name: named.get(name, sys.executable) for name in FRAMEWORKS}
    environments: dict[str, Environment] = {}

    def look_at(name: str) -> Outcome:
        # One that the user named is meant to work.
        unusable = "failed" if name in named else "skipped"
        try:
            found = probe(name, pythons[name], _IMPORT_SECONDS)
        except CaseError as error:
            absent = " is not installed " in error.reason
            return Outcome(unusable, "not installed" if absent else error.reason)
        if device == "gpu" and not found.gpus:
            return Outcome(unusable, f"{found.versions[name]} finds no GPU; see `trainmark doctor`")
        environments[name] = found
        return Outcome("ok", ", ".join(f"{key} {value}" for key, value in found.versions.items()))

    with ThreadPoolExecutor() as pool:
        rows = dict(zip(FRAMEWORKS, pool.map(look_at, FRAMEWORKS), strict=True))
    in_order = {name: environments[name] for name in FRAMEWORKS if name in environments}
    return Machine(device, in_order, pythons, data, scratch, end), rows
