import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import stdtrit

from trainmark.results.student import t_quantile


def test_one_and_two_degrees_of_freedom_have_their_closed_forms():
    assert t_quantile(1, 0.95) == pytest.approx(math.tan(0.475 * math.pi), rel=1e-13)
    assert t_quantile(2, 0.95) == pytest.approx(0.95 * math.sqrt(2 / (1 - 0.95**2)), rel=1e-13)


@given(st.floats(0, 5), st.floats(0.1, 10))
def test_it_agrees_with_scipy(log_freedom, nines):
    freedom, confidence = 10**log_freedom, 1 - 10**-nines
    expected = -stdtrit(freedom, (1 - confidence) / 2)
    assert t_quantile(freedom, confidence) == pytest.approx(expected, rel=1e-8)
