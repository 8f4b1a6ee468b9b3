"""`--error`: as many repeats as an interval needs."""

from dataclasses import replace

import numpy as np
import pytest

import trainmark
from support.records import window
from trainmark.measuring.series import Series
from trainmark.options.parsing import parse_options
from trainmark.planning.plan import make_plan
from trainmark.results.result import assemble
from trainmark.results.statistics import repeats_needed

TRUE_RATE = 100


def planned(**options):
    (found,) = make_plan(parse_options({"models": "lenet", "framework": "torch", **options}))
    return found


def simulate(plan, draw_seconds, each_takes=1.0):
    series = Series(planned=plan)
    while missing := series.missing():
        series.seconds.append(each_takes)
        timed = (window(draw_seconds() * 10 / TRUE_RATE),)
        series.add(replace(series.blank_record(missing[0]), status="ok", windows=timed))
    (result,) = assemble(series.records)
    return result


def test_the_pilots_spread_decides_the_count():
    # A deviation of 0.1 on logarithms, and t = 2.776: (0.2776 / ln 1.05) squared is 32.4.
    rates = np.exp(0.1 * np.array([-1, -1, 0, 1, 1])).tolist()
    assert repeats_needed(rates, 5, 0.05) == 33
    assert repeats_needed(rates + [1.0] * 28, 5, 0.05) == 33
    assert repeats_needed([*rates, 3.0], 5, 0.05) > 33


@pytest.mark.parametrize(
    ("noise", "error", "budget"), [(0.03, 5, 600), (0.04, 3, 600), (0.08, 1, 9)]
)
@pytest.mark.parametrize("skewed", [False, True])
def test_the_interval_covers_the_truth_wherever_the_run_stops(noise, error, budget, skewed):
    random, plan = np.random.default_rng(0), planned(error=error, budget=budget)

    def draw():
        """With a mean of 1. A slow spell can be much longer than a quick one."""
        return 1 + noise * ((random.gamma(4) - 4) / 2 if skewed else random.standard_normal())

    results = [simulate(plan, draw) for _ in range(400)]
    covered = np.mean([r.throughput.low <= TRUE_RATE <= r.throughput.high for r in results])
    assert 0.925 <= covered <= 0.99
    for result in results:
        width = result.throughput.high / result.throughput.value - 1
        assert result.error_reached == (width <= error / 100)
        assert 5 <= result.repeats <= budget
        assert result.error_reached or result.repeats == budget
        assert len(result.warnings) == (not result.error_reached)


def test_a_steady_machine_needs_only_the_pilot():
    assert simulate(planned(error=1), lambda: 1.0).repeats == 5
    assert simulate(planned(error=1, repeats=8), lambda: 1.0).repeats == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"error": 0}, "--error takes a number above 0"),
        ({"error": 100}, "percentage below 100"),
        ({"budget": 10}, "--budget limits the repeats of --error"),
        ({"memory_cap": 512}, "--memory-cap takes a size such as 512M"),
        ({"memory_cap": "0G"}, "--memory-cap takes a size such as 512M"),
    ],
)
def test_bad_limits_are_explained(options, message):
    with pytest.raises(trainmark.InputError, match=message):
        trainmark.run("lenet", **options)
