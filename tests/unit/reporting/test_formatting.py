"""Numbers, times and sizes as people read them."""

import pytest

from trainmark.reporting import formatting


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (formatting.number(12345.6), "12,346"),
        (formatting.number(99.96), "100"),
        (formatting.number(3.1), "3.10"),
        (formatting.duration(0.0421), "42.1 ms"),
        (formatting.duration(0.9999), "1.0 s"),
        (formatting.clock(3725), "1:02:05"),
        (formatting.size(3 * 2**29), "1.5 GiB"),
        (formatting.size(None), "-"),
    ],
)
def test_figures_read_naturally(shown, expected):
    assert shown == expected
