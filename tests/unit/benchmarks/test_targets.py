"""Intervals, and the verdicts that follow from them."""

import pytest
from targets import Figure, Target, arithmetic_mean, geometric_mean, share_of_tries


@pytest.mark.parametrize(
    ("target", "interval", "verdict"),
    [
        (Target(least=1.4), (1.26, 1.34), "missed"),
        (Target(least=1.4), (1.39, 1.41), "inconclusive"),
        (Target(least=1.4), (1.4, 9), "met"),
        (Target(most=2), (2.1, 3), "missed"),
        (Target(most=2), (1.9, 3), "inconclusive"),
        (Target(most=2), (-1, 2), "met"),
        (Target(0.97, 1.03), (0.9, 0.96), "missed"),
        (Target(0.97, 1.03), (1.04, 1.1), "missed"),
        (Target(0.97, 1.03), (0.9, 1.1), "inconclusive"),
        (Target(0.97, 1.03), (0.98, 1.02), "met"),
        (None, (1, 2), None),
    ],
)
def test_only_a_whole_interval_meets_or_misses(target, interval, verdict):
    assert Figure("ratio", "x", sum(interval) / 2, interval, target).verdict == verdict


def test_a_single_reading_is_judged_as_it_is():
    verdicts = [Figure("memory", "MB", mb, target=Target(most=150)).verdict for mb in (149, 151)]
    assert verdicts == ["met", "missed"]


def test_intervals_are_students():
    # With 2 degrees of freedom t is 4.303, and a deviation of 1 gives a margin of 2.484.
    difference = arithmetic_mean("extra", "s", [-1, 0, 1], Target(most=1))
    assert (difference.value, *difference.interval) == pytest.approx((0, -2.484, 2.484), abs=1e-3)
    ratio = geometric_mean("ratio", "x", [1, 2, 4])
    assert (ratio.value, *ratio.interval) == pytest.approx((2, 2**-1.484, 2**3.484), rel=1e-3)


def test_one_pair_is_refused():
    with pytest.raises(ValueError, match="needs two"):
        geometric_mean("ratio", "x", [1.5])


def test_three_right_tries_prove_little():
    share = share_of_tries("right", 3, 3, Target(least=90))
    assert share.interval == pytest.approx((100 * 0.025 ** (1 / 3), 100))
    assert share.verdict == "inconclusive"
