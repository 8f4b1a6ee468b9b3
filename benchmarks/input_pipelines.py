"""Each framework's image pipeline against a plain PyTorch DataLoader with Pillow.

The idle side is suspended together with its loader's processes, so no queue refills between turns.
"""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from racing import plain_script, warm_case
from runner.rows import Aggregate, Form, Row
from targets import Figure, Target, geometric_mean

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.measuring.turns import alternate
from trainmark.results.statistics import rate

EACH_TARGET, BEST_TARGET = Target(least=1.0), Target(least=1.5)
RATIO = "over the plain loader"
IMAGES, BATCH_SIZE, TURN_STEPS = 512, 32, 12
SHORT_PAIRS, LONG_PAIRS, SHORT_ROUNDS, LONG_ROUNDS = 3, 8, 2, 4
# Untimed turns that use up what was decoded while the other side started.
DRAINING_ROUNDS = 1


def rows(form: Form) -> list[Row | Aggregate]:
    pairs, rounds = form.count(SHORT_PAIRS, LONG_PAIRS), LONG_ROUNDS if form.long else SHORT_ROUNDS
    each = [
        Row(
            f"pipeline/{framework}",
            f"{pairs} pairs of {2 * rounds * TURN_STEPS} batches each",
            partial(race_pipeline, framework, pairs, rounds),
        )
        for framework in FRAMEWORKS
    ]
    parts = tuple(row.name for row in each)
    return [*each, Aggregate("pipeline/best", f"the best of all {len(each)} rows", parts, best)]


def write_photos(folder: Path) -> None:
    """ImageNet's commonest size, with detail at every scale, and about its 110 kB a file."""
    random = np.random.default_rng(0)
    for number in range(IMAGES):
        pixels = np.full((375, 500, 3), 128.0)
        for side, strength in ((4, 70), (24, 45), (120, 30)):
            coarse = Image.fromarray(random.integers(256, size=(side, side, 3), dtype=np.uint8))
            smooth = np.asarray(coarse.resize((500, 375), Image.Resampling.BICUBIC))
            pixels += (smooth / 128 - 1) * strength
        pixels += random.normal(0, 7, (375, 500, 1))
        path = folder / str(number % 8) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=94)


def race_one_pair(folder: Path, framework: str, rounds: int) -> tuple[float, float]:
    options = {"data": folder, "input_only": True, "batch_size": BATCH_SIZE, "warmup": 1}
    with (
        plain_script("image_loader", BATCH_SIZE, folder, BATCH_SIZE) as plain,
        warm_case("resnet50", framework=framework, **options) as session,
    ):
        plain.train(1)
        turns = alternate([plain, session], TURN_STEPS, DRAINING_ROUNDS + rounds)
    theirs, ours = (rate(windows[2 * DRAINING_ROUNDS :]) for windows in turns)
    return theirs, ours


def race_pipeline(framework: str, pairs: int, rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        write_photos(Path(name))
        rates = [race_one_pair(Path(name), framework, rounds) for _ in range(pairs)]
    return [
        geometric_mean("rate of the plain loader", "images/s", [theirs for theirs, _ in rates]),
        geometric_mean(RATIO, "x", [ours / theirs for theirs, ours in rates], EACH_TARGET),
    ]


def best(pipelines: Mapping[str, Sequence[Figure]]) -> list[Figure]:
    ratios = {row: each for row in pipelines for each in pipelines[row] if each.name == RATIO}
    row = max(ratios, key=lambda row: ratios[row].value)
    return [replace(ratios[row], name=f"`{row}` {RATIO}", target=BEST_TARGET)]
