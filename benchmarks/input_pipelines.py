"""Each framework's image pipeline against a plain PyTorch DataLoader with Pillow.

The idle side is suspended together with its loader's processes, so no queue refills between turns.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from racing import plain_script, warm_case
from targets import judge

from trainmark.measuring.turns import alternate
from trainmark.results.statistics import rate

FRAMEWORKS = ["torch", "tensorflow", "jax", "paddle"]
EACH_TARGET, BEST_TARGET = 1.0, 1.5
IMAGES, BATCH_SIZE, PAIRS, ROUNDS, TURN_STEPS = 512, 32, 8, 4, 12
# Untimed turns that use up what was decoded while the other side started.
DRAINING_ROUNDS = 1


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


def race_one_pair(folder: Path, framework: str) -> tuple[float, float]:
    options = {"data": folder, "input_only": True, "batch_size": BATCH_SIZE, "warmup": 1}
    with (
        plain_script("image_loader", BATCH_SIZE, folder, BATCH_SIZE) as plain,
        warm_case("resnet50", framework=framework, **options) as session,
    ):
        plain.train(1)
        turns = alternate([plain, session], TURN_STEPS, DRAINING_ROUNDS + ROUNDS)
    theirs, ours = (rate(windows[2 * DRAINING_ROUNDS :]) for windows in turns)
    return theirs, ours


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="*", default=FRAMEWORKS)
    parser.add_argument("--pairs", type=int, default=PAIRS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_photos(Path(name))
        size = statistics.mean(file.stat().st_size for file in Path(name).rglob("*.jpg"))
        pairs = {
            framework: [race_one_pair(Path(name), framework) for _ in range(arguments.pairs)]
            for framework in arguments.frameworks
        }
    plain = statistics.median(theirs for each in pairs.values() for theirs, _ in each)
    print(f"plain: median {plain:.0f} images/s, {size / 1000:.0f} kB a file")
    ratios = {name: [ours / theirs for theirs, ours in each] for name, each in pairs.items()}
    best = max(ratios, key=lambda framework: statistics.geometric_mean(ratios[framework]))
    verdicts = [
        judge(framework, values, BEST_TARGET if framework == best else EACH_TARGET)
        for framework, values in ratios.items()
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
