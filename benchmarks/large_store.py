"""`show` and `report` on 10,000 records: copies of real ones, as many runs of many cases."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

TRAINMARK = Path(sys.executable).with_name("trainmark")
RECORDS, REPEATS, TRIES = 10_000, 3, 5
TARGETS = {"show": 2.0, "report": 10.0}
CASES = [
    {"model": model, "framework": framework, "batch_size": batch, "global_batch_size": batch}
    for model in ("lenet", "resnet20", "vgg16", "resnet50")
    for framework in ("torch", "tensorflow", "jax", "paddle")
    for batch in (32, 64, 128)
]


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


def main() -> int:
    met = True
    with tempfile.TemporaryDirectory() as name:
        fill(folder := Path(sys.argv[1] if sys.argv[1:] else name))
        for command, target in TARGETS.items():
            took = statistics.median(seconds(folder, command) for _ in range(TRIES))
            print(f"{command}: {took:.2f} s (median of {TRIES}), target under {target} s")
            met &= took < target
        print(f"the report has {(folder / 'trainmark-report.html').stat().st_size / 1e6:.1f} MB")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
