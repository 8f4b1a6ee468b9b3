"""Two one-thread replicas of resnet20, against one, and against two independent runs at once."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from racing import warm_case
from targets import judge

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.launch.session import Session, common_window
from trainmark.measuring.turns import alternate
from trainmark.results.statistics import estimate_scale, rate
from trainmark.schema.record import Window

TARGETS = {"torch": 0.9}
PAIRS, STEPS, ROUNDS = 12, 3, 3


@dataclass
class SideBySide:
    """Each keeps its own rate: neither waits for the other."""

    sessions: tuple[Session, ...]

    def train(self, steps: int) -> Window:
        with ThreadPoolExecutor() as pool:
            windows = list(pool.map(lambda session: session.train(steps), self.sessions))
        both = common_window(windows)
        seconds = both.samples / sum(rate([window]) for window in windows)
        return Window(steps=steps, samples=both.samples, seconds=seconds, cpu_seconds=0)

    def suspend(self, suspended: bool) -> None:
        for session in self.sessions:
            session.suspend(suspended)


def race(framework: str) -> tuple[float, float]:
    """The replicas' rate over that of the independent runs, and over twice that of one alone."""
    options = {"framework": framework, "threads": 1, "warmup": 2}
    with (
        warm_case("resnet20", devices=2, **options) as replicas,
        warm_case("resnet20", **options) as first,
        warm_case("resnet20", **options) as second,
    ):
        turns = alternate([SideBySide((first, second)), replicas, first], STEPS, ROUNDS)
    apart, together, alone = map(rate, turns)
    return together / apart, together / alone / 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="*", default=list(FRAMEWORKS))
    parser.add_argument("--pairs", type=int, default=PAIRS)
    arguments = parser.parse_args()
    met = []
    for framework in arguments.frameworks:
        ratios, efficiencies = zip(*(race(framework) for _ in range(arguments.pairs)), strict=True)
        name = f"{framework}, 2 replicas over 2 independent runs"
        met.append(judge(name, ratios, TARGETS.get(framework)))
        gain = estimate_scale(efficiencies)
        print(f"  scaling efficiency {gain.value:.0%} ({gain.low:.0%}-{gain.high:.0%})", flush=True)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
