import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.records import record, window
from trainmark.errors import CaseError
from trainmark.results.quality import check_updates, drift, quality_warnings
from trainmark.results.result import assemble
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


def test_one_failed_repeat_withholds_the_whole_case():
    (result,) = assemble([record(1.0), record(repeat=1, status="diverged", reason="nan")])
    assert (result.status, result.throughput, result.samples) == ("diverged", None, None)


def test_a_retried_repeat_replaces_the_failure_and_says_so():
    (result,) = assemble([record(status="oom", reason="full"), record(2.0)])
    assert result.throughput.value == 5.0
    assert result.warnings == ("repeat 1 was run again after it ended as oom",)


def test_separate_runs_of_one_case_are_never_pooled():
    results = assemble([record(1.0), record(2.0, series="other", run_id="later")])
    assert [result.throughput.value for result in results] == [10.0, 5.0]
