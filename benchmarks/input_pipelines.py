"""Each framework's image pipeline against a plain PyTorch DataLoader with Pillow.

A paused loader refills its queue, so whole processes alternate here, not short turns.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from targets import judge

import trainmark

FRAMEWORKS = ["torch", "tensorflow", "jax", "paddle"]
EACH_TARGET, BEST_TARGET = 1.0, 1.5
IMAGES, BATCH_SIZE, WARMUP_STEPS, STEPS, ROUNDS = 512, 32, 10, 100, 8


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


def plain_rate(folder: Path) -> float:
    script = Path(__file__).parent / "plain" / "image_loader.py"
    arguments = map(str, (script, folder, BATCH_SIZE, WARMUP_STEPS, STEPS))
    return float(subprocess.check_output([sys.executable, *arguments]))


def our_rate(folder: Path, framework: str) -> float:
    (result,) = trainmark.run(
        "resnet50",
        framework=framework,
        device="cpu",
        data=folder / "photos",
        input_only=True,
        batch_size=BATCH_SIZE,
        warmup=WARMUP_STEPS,
        steps=STEPS,
        repeats=1,
        results=folder / "results",
    )
    assert result.throughput, result.reason
    return result.throughput.value


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="*", default=FRAMEWORKS)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    arguments = parser.parse_args()
    ratios: dict[str, list[float]] = {framework: [] for framework in arguments.frameworks}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_photos(folder / "photos")
        size = statistics.mean(file.stat().st_size for file in folder.rglob("*.jpg"))
        plain = [plain_rate(folder / "photos")]
        for _ in range(arguments.rounds):
            ours = {framework: our_rate(folder, framework) for framework in ratios}
            plain.append(plain_rate(folder / "photos"))
            for framework, rate in ours.items():
                ratios[framework].append(rate / statistics.geometric_mean(plain[-2:]))
    print(f"plain: median {statistics.median(plain):.0f} images/s, {size / 1000:.0f} kB a file")
    best = max(ratios, key=lambda framework: statistics.geometric_mean(ratios[framework]))
    verdicts = [
        judge(framework, values, BEST_TARGET if framework == best else EACH_TARGET)
        for framework, values in ratios.items()
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
