"""Warnings about a timing, and what withholds its rate."""

import pytest

from support.records import record, window
from trainmark.errors import CaseError
from trainmark.results.quality import check_updates, drift, quality_warnings


def test_a_growing_step_time_is_flagged_as_drift():
    assert quality_warnings(record(1.0, 1.0, 1.2, 1.3, 1.5, 1.5)) == [
        "drift: the step time rose 50% during the timing"
    ]


def test_noise_and_one_spike_are_not_drift():
    assert drift([window(seconds) for seconds in (1.0, 1.05, 0.95, 1.0, 1.02, 3.0)]) is None


def test_a_compilation_in_a_timed_window_is_flagged():
    (warning,) = quality_warnings(record(windows=(window(1.0, compilations=1),)))
    assert "compiled again" in warning


def test_a_few_skipped_updates_are_counted_and_many_withhold_the_rate():
    few = (window(1.0, steps=10, skipped_updates=1),)
    check_updates(few)
    assert quality_warnings(record(windows=few)) == ["loss scaling skipped 1 of 10 timed updates"]
    with pytest.raises(CaseError, match="6 of 10"):
        check_updates([window(1.0, steps=10, skipped_updates=6)])
