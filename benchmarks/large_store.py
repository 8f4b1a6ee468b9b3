"""`show` and `report` on 10,000 records: copies of real ones, as many runs of many cases."""

import json
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from runner.rows import Form, Row
from targets import Figure, Target, geometric_mean

TRAINMARK = Path(sys.executable).with_name("trainmark")
RECORDS, REPEATS, PROCESSES = 10_000, 3, 5
TARGETS = {"show": Target(most=2), "report": Target(most=10)}
CASES = [
    {"model": model, "framework": framework, "batch_size": batch, "global_batch_size": batch}
    for model in ("lenet", "resnet20", "vgg16", "resnet50")
    for framework in ("torch", "tensorflow", "jax", "paddle")
    for batch in (32, 64, 128)
]


def rows(form: Form) -> list[Row]:
    processes = form.count(PROCESSES, PROCESSES)
    covers = f"{RECORDS:,} records, {processes} processes for each command"
    return [Row("store", covers, partial(time_commands, processes))]


def fill(folder: Path) -> None:
    measure = ["run", "lenet", "--framework=torch", "--repeats=1", "--results=real"]
    subprocess.run([TRAINMARK, *measure], cwd=folder, check=True, capture_output=True)
    real = json.loads(next(folder.glob("real/*.json")).read_text())
    (store := folder / "trainmark-results").mkdir()
    noise, start = random.Random(0), datetime(2026, 1, 1, tzinfo=UTC)
    for number in range(RECORDS):
        series, repeat = divmod(number, REPEATS)
        run, position = divmod(series, len(CASES))
        pace = noise.lognormvariate(0, 0.05)
        record = real | {
            "id": f"record-{number}",
            "series": f"series-{series}",
            "run_id": f"run-{run}",
            "position": position,
            "repeat": repeat,
            "repeats": REPEATS,
            "created": (start + timedelta(days=run, seconds=number)).isoformat(),
            "case": real["case"] | CASES[position],
            "windows": [each | {"seconds": each["seconds"] * pace} for each in real["windows"]],
        }
        (store / f"record-{number}.json").write_text(json.dumps(record, indent=1))


def seconds(folder: Path, command: str) -> float:
    start = time.perf_counter()
    subprocess.run([TRAINMARK, command], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def time_commands(processes: int) -> list[Figure]:
    figures = []
    with tempfile.TemporaryDirectory() as name:
        fill(folder := Path(name))
        for command, target in TARGETS.items():
            times = [seconds(folder, command) for _ in range(processes)]
            figures.append(geometric_mean(f"time of `{command}`", "s", times, target))
        size = (folder / "trainmark-report.html").stat().st_size
    return [*figures, Figure("size of the report", "MB", size / 1e6)]
