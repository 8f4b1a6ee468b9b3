"""Integrating a sensor's samples."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.sensors import Clock
from trainmark.sensors.meter import SensorError
from trainmark.sensors.series import Series


@given(st.lists(st.floats(0.01, 1), min_size=3), st.floats(0, 1), st.floats(0, 1))
def test_uneven_samples_of_a_ramp_integrate_exactly(gaps, first, second):
    clock = Clock()
    series = Series(clock)
    for gap in (0, *gaps):
        clock.now += gap
        series.sample(clock)
    start, end = sorted([first * clock.now, second * clock.now])
    assert series.integral([(start, end)]) == pytest.approx((end**2 - start**2) / 2, abs=1e-9)
    with pytest.raises(SensorError):
        series.integral([(start, clock.now + 1)])
