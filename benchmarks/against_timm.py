"""trainmark's resnet50 against timm's, both in one environment that has timm."""

import argparse
import statistics
import sys
from typing import NamedTuple

from racing import ON_CPU, plain_script, race, ratios, warm_case
from targets import judge


class Course(NamedTuple):
    batch_size: int
    options: dict[str, str]
    # timm's layout and compiler mode. The best of them is the baseline.
    rivals: list[tuple[str, str]]
    warmup_steps: int
    turn_steps: int
    rounds: int
    target: float


COURSES = {
    "cpu": Course(16, {}, [("channels-first", "eager"), ("channels-last", "eager")], 1, 1, 2, 1.4),
    "gpu": Course(
        256,
        {"precision": "bf16", "compile": "on"},
        [("channels-last", mode) for mode in ("eager", "default", "reduce-overhead")],
        20,
        25,
        4,
        1.0,
    ),
}
PAIRS = 10


def race_timm(python: str, device: str, pairs: int = PAIRS) -> bool:
    course = COURSES[device]
    batch, rivals = course.batch_size, {f"timm {' '.join(each)}": each for each in course.rivals}
    place, variables = ("cuda", {}) if device == "gpu" else ("cpu", ON_CPU)
    options = {"framework": "torch", "python": {"torch": python}, "device": device, "warmup": 0}
    heats = []
    for number in range(pairs):
        entrants = {
            name: plain_script(
                "with_timm", batch, place, batch, *flags, python=python, variables=variables
            )
            for name, flags in rivals.items()
        }
        entrants["trainmark"] = warm_case("resnet50", batch_size=batch, **options, **course.options)
        turns = course.warmup_steps, course.turn_steps, course.rounds
        heats.append(race(entrants, *turns, number, with_peak="trainmark"))
    rates = {}
    for name in heats[0]:
        rates[name] = statistics.geometric_mean(heat[name].samples_per_second for heat in heats)
        memory = max(heat[name].resident_bytes for heat in heats)
        print(f"{name}: {rates[name]:.2f} images/s, {memory / 2**20:.0f} MiB resident")
    shares = [heat["trainmark"].peak_share for heat in heats]
    print(f"trainmark's share of the matrix product's peak: {statistics.median(shares):.0%}")
    if device == "gpu":
        print("timm waits for the GPU after each step, and trainmark only after each window.")
    best = max(rivals, key=rates.get)
    return judge(f"over {best}", ratios(heats, "trainmark", best), course.target)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the interpreter of that environment")
    parser.add_argument("--pairs", type=int, default=PAIRS)
    arguments = parser.parse_args()
    return 0 if race_timm(arguments.python, "cpu", arguments.pairs) else 1


if __name__ == "__main__":
    sys.exit(main())
