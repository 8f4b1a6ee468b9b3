"""Two one-thread replicas of resnet20, against one, and against two independent runs at once."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from racing import warm_case
from runner.rows import Form, Row
from targets import Figure, Target, geometric_mean

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.launch.session import Session, common_window
from trainmark.measuring.turns import alternate
from trainmark.results.statistics import rate
from trainmark.schema.record import Window

TARGETS = {"torch": Target(least=0.9)}
SHORT_PAIRS, LONG_PAIRS, STEPS, ROUNDS = 4, 12, 3, 3


def rows(form: Form) -> list[Row]:
    pairs = form.count(SHORT_PAIRS, LONG_PAIRS)
    return [
        Row(
            f"scaling/{framework}",
            f"{pairs} pairs of {2 * ROUNDS * STEPS} steps each",
            partial(race_replicas, framework, pairs),
            in_form=form.long or framework in TARGETS,
        )
        for framework in FRAMEWORKS
    ]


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


def race_replicas(framework: str, pairs: int) -> list[Figure]:
    ratios, efficiencies = zip(*(race(framework) for _ in range(pairs)), strict=True)
    return [
        geometric_mean("2 replicas over 2 independent runs", "x", ratios, TARGETS.get(framework)),
        geometric_mean("scaling efficiency", "%", [100 * each for each in efficiencies]),
    ]
