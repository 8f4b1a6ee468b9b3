import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.records import window
from trainmark.results.statistics import estimate_rate, estimate_scale, rate


def test_rate_is_total_samples_over_total_time():
    assert rate([window(1.0), window(9.0)]) == 2.0
    assert estimate_rate([[window(1.0)], [window(9.0)]]).value == 2.0


def test_one_repeat_has_no_interval_however_many_windows():
    estimate = estimate_rate([[window(1.0), window(1.1), window(0.9)]])
    assert (estimate.low, estimate.high) == (None, None)


def test_interval_uses_students_t():
    estimate = estimate_scale(np.exp([-0.1, 0.0, 0.1]).tolist())
    assert estimate.value == pytest.approx(1)
    assert np.log(estimate.high) == pytest.approx(4.303 * 0.1 / 3**0.5, rel=1e-3)


@pytest.mark.parametrize("repeats", [2, 3, 10])
def test_interval_covers_the_true_rate_95_times_in_100(repeats):
    random, covered = np.random.default_rng(1), 0
    for _ in range(2000):
        speeds = random.lognormal(0, 0.08, repeats)
        estimate = estimate_rate([[window(speed)] * 5 for speed in speeds])
        covered += estimate.low <= 10 <= estimate.high
    assert 0.93 < covered / 2000 < 0.97


@given(st.lists(st.lists(st.floats(1e-4, 1e3), min_size=1, max_size=4), min_size=2, max_size=6))
def test_the_rate_lies_within_its_interval_and_its_repeats(seconds):
    repeats = [[window(each) for each in repeat] for repeat in seconds]
    estimate, rates = estimate_rate(repeats), [rate(repeat) for repeat in repeats]
    assert 0 < estimate.low <= estimate.value <= estimate.high
    assert min(rates) * (1 - 1e-9) <= estimate.value <= max(rates) * (1 + 1e-9)
