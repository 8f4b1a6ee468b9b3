"""Verdicts, and how often their intervals hold the truth."""

import random

import pytest

from support.records import window
from trainmark.results.statistics import Estimate, estimate_ratio
from trainmark.results.verdicts import look, verdict


@pytest.mark.parametrize(
    ("value", "low", "high", "expected"),
    [
        (0.90, 0.82, 0.99, "slower"),
        (1.06, 1.01, 1.11, "faster"),
        (0.97, 0.96, 0.98, "same"),
        (0.96, 0.94, 0.98, "inconclusive"),
        (0.80, 0.60, 1.01, "inconclusive"),
        (0.50, None, None, "inconclusive"),
    ],
)
def test_a_verdict_needs_both_the_interval_and_the_threshold(value, low, high, expected):
    assert verdict(Estimate(value, low, high), 0.05) == expected


def test_a_ratios_interval_covers_the_truth_with_unequal_noise_and_counts():
    noise = random.Random(0)

    def repeats(rate, spread, count):
        return [[window(10 / rate * noise.lognormvariate(0, spread))] for _ in range(count)]

    ratios = [estimate_ratio(repeats(90, 0.08, 4), repeats(100, 0.03, 6)) for _ in range(2000)]
    assert 0.93 < sum(each.low < 0.9 < each.high for each in ratios) / len(ratios) < 0.97


@pytest.mark.parametrize(("truth", "spread"), [(1.0, 0.03), (1.0, 0.1), (0.95, 0.03), (0.9, 0.05)])
@pytest.mark.parametrize("cases", [1, 8])
def test_stopping_at_the_first_clear_verdict_keeps_the_coverage_of_all_cases(truth, spread, cases):
    noise = random.Random(1)

    def covers():
        ratios = []
        while True:
            ratios.append(truth * noise.lognormvariate(0, spread))
            found = look(ratios, cases, is_last := len(ratios) == 12)
            if found and (is_last or verdict(found, 0.05) != "inconclusive"):
                return found.low < truth < found.high

    tries = 2000 // cases
    covered = sum(all(covers() for _ in range(cases)) for _ in range(tries)) / tries
    assert 0.94 < covered < 1
